//! JDK 7 keeps class metadata in the heap, as objects that each have their own rule of size.

use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};

#[derive(Clone, Copy)]
enum Kind {
    Method,
    ConstMethod,
    MethodData,
    ConstantPool,
    ConstantPoolCache,
    CompiledIcHolder,
    InstanceKlass,
    ArrayKlass,
    /// The classes of the classes above.
    Klass,
}

/// Each class's variable in `Universe`, its name in the JVM's histogram, and what its objects are.
const CLASSES: [(&str, &str, Kind); 11] = [
    ("_methodKlassObj", "<methodKlass>", Kind::Method),
    ("_constMethodKlassObj", "<constMethodKlass>", Kind::ConstMethod),
    ("_methodDataKlassObj", "<methodDataKlass>", Kind::MethodData),
    ("_constantPoolKlassObj", "<constantPoolKlass>", Kind::ConstantPool),
    ("_constantPoolCacheKlassObj", "<constantPoolCacheKlass>", Kind::ConstantPoolCache),
    ("_compiledICHolderKlassObj", "<compiledICHolderKlass>", Kind::CompiledIcHolder),
    ("_instanceKlassKlassObj", "<instanceKlassKlass>", Kind::InstanceKlass),
    ("_objArrayKlassKlassObj", "<objArrayKlassKlass>", Kind::ArrayKlass),
    ("_typeArrayKlassKlassObj", "<typeArrayKlassKlass>", Kind::ArrayKlass),
    ("_arrayKlassKlassObj", "<arrayKlassKlass>", Kind::Klass),
    ("_klassKlassObj", "<klassKlass>", Kind::Klass),
];
const ACC_INTERFACE: u64 = 0x200;

/// The classes of metadata. Empty from JDK 8.
pub struct Metadata(Vec<MetadataClass>);

struct MetadataClass {
    address: Addr,
    name: &'static str,
    kind: Kind,
}

impl Metadata {
    pub fn resolve(vm: &Vm) -> Result<Self> {
        let mut classes = Vec::new();
        if quirks::class_bias(&vm.structs) != 0 {
            for (variable, name, kind) in CLASSES {
                if let Some(address) = vm.global_pointer(&format!("Universe::{variable}")).if_exported()? {
                    classes.push(MetadataClass { address, name, kind });
                }
            }
        }
        Ok(Self(classes))
    }

    pub fn has(&self, class: Addr) -> bool {
        self.0.iter().any(|known| known.address == class)
    }

    /// The name and size of the object at `at`, if `class` is a class of metadata.
    pub fn measure(&self, vm: &Vm, class: Addr, at: Addr) -> Option<(&'static str, u64)> {
        let class = self.0.iter().find(|known| known.address == class)?;
        Some((class.name, vm.format.align(size(vm, class.kind, at).guess()?)))
    }
}

fn size(vm: &Vm, kind: Kind, at: Addr) -> Result<u64> {
    let word = vm.word_size();
    let read = |name| vm.read(at, name).map(|it| it as u32 as u64);
    let size_of = |name| vm.structs.size(name);
    let class_size = |name| size_of(name).map(|size| vm.format.align(quirks::class_bias(&vm.structs) + size));
    let table = |name| read(name).map(|words| (words * word).next_multiple_of(8));
    Ok(match kind {
        Kind::Method => read("Method::_method_size")? * word,
        Kind::ConstMethod => read("ConstMethod::_constMethod_size")? * word,
        Kind::MethodData => read("methodDataOopDesc::_size")?,
        Kind::ConstantPool => size_of("ConstantPool")? + read("ConstantPool::_length")? * word,
        Kind::ConstantPoolCache => {
            size_of("constantPoolCacheOopDesc")?
                + read("constantPoolCacheOopDesc::_length")? * size_of("ConstantPoolCacheEntry")?
        }
        Kind::CompiledIcHolder => size_of("compiledICHolderOopDesc")?,
        Kind::InstanceKlass => {
            // An interface ends with its implementor, and an anonymous class with its host.
            let is_interface = read("Klass::_access_flags")? & ACC_INTERFACE != 0;
            let is_anonymous = read("InstanceKlass::_misc_flags")? & quirks::JDK7_ANONYMOUS_CLASS != 0;
            class_size("InstanceKlass")?
                + table("InstanceKlass::_vtable_len")?
                + table("InstanceKlass::_itable_len")?
                + table("InstanceKlass::_nonstatic_oop_map_size")?
                + (u64::from(is_interface) + u64::from(is_anonymous)) * word
        }
        // An array class has its vtable where an instance class has it.
        Kind::ArrayKlass => class_size("InstanceKlass")? + table("ArrayKlass::_vtable_len")?,
        Kind::Klass => class_size("Klass")?,
    })
}
