//! The JVM's version, its arguments and its flags.

use super::heap::HEAP_SIZE;
use super::{Area, Headers, Jvm, Release};

/// `JVMFlag::FlagType`.
const FLAG_TYPES: [&str; 9] =
    ["bool", "int", "uint", "intx", "uintx", "uint64_t", "size_t", "double", "ccstr"];
/// `JVMFlagOrigin`.
const DEFAULT: u64 = 0;
const COMMAND_LINE: u64 = 1;
const ERGONOMIC: u64 = 5;

impl Jvm {
    pub(super) fn write_settings(&mut self) {
        let release = self.release as u64;
        let version = self.memory.add_literal(&format!("{release}.0.1+7"));
        let build = self.memory.add_literal("Imaginary 64-Bit Server VM");
        self.put_static("Abstract_VM_Version::_vm_major_version", release);
        self.put_static("Abstract_VM_Version::_s_vm_release", version);
        self.put_static("Abstract_VM_Version::_s_internal_vm_info_string", build);

        let command = self.memory.add_literal("shop.Main --port 80");
        let arguments = ["-Xmx64m", "-XX:+UseSerialGC"].map(|argument| self.memory.add_literal(argument));
        let array = self.memory.add_words(Area::CHeap, &arguments);
        self.put_static("Arguments::_java_command", command);
        self.put_static("Arguments::_num_jvm_args", arguments.len() as u64);
        self.put_static("Arguments::_jvm_args_array", array);
        self.write_flags();
    }

    fn write_flags(&mut self) {
        let is_compressed = u64::from(self.headers != Headers::Plain);
        let is_compact = u64::from(self.headers == Headers::Compact);
        let flags = [
            ("UseSerialGC", "bool", 1, COMMAND_LINE),
            ("UseG1GC", "bool", 0, DEFAULT),
            ("MaxHeapSize", "size_t", HEAP_SIZE, COMMAND_LINE),
            ("UseCompressedOops", "bool", is_compressed, ERGONOMIC),
            ("UseCompressedClassPointers", "bool", is_compressed, DEFAULT),
            ("UseCompactObjectHeaders", "bool", is_compact, DEFAULT),
            ("UseObjectMonitorTable", "bool", is_compact, DEFAULT),
            ("ObjectAlignmentInBytes", "int", 8, DEFAULT),
            ("hashCode", "intx", 5, DEFAULT),
            ("AllocatePrefetchDistance", "int", -1i32 as u32 as u64, DEFAULT),
            ("MaxRAMPercentage", "double", 12.5f64.to_bits(), DEFAULT),
            ("ErrorFile", "ccstr", self.memory.add_literal("/var/log/hs_err.log"), COMMAND_LINE),
        ];
        // The last entry is empty.
        let count = flags.len() as u64 + 1;
        let stride = self.structs.size("JVMFlag");
        let table = self.memory.allocate(Area::LibraryData, count * stride);
        for (index, (name, type_name, value, origin)) in (0..).zip(flags) {
            let name = self.memory.add_literal(name);
            let variable = self.memory.add_words(Area::LibraryData, &[value]);
            let flag_type = match self.release {
                Release::Jdk14 => self.memory.add_literal(type_name),
                Release::Jdk25 => FLAG_TYPES.iter().position(|&known| known == type_name).unwrap() as u64,
            };
            let members = [("_name", name), ("_type", flag_type), ("_addr", variable), ("_flags", origin)];
            self.put_all(table + index * stride, "JVMFlag", &members);
        }
        self.put_static("JVMFlag::flags", table);
        self.put_static("JVMFlag::numFlags", count);
    }
}
