//! JDK 7 keeps class metadata in the heap, as objects that each have their own rule of size.

use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};

/// Each kind's variable in `Universe`, and its name in the JVM's histogram.
const KINDS: [(&str, &str); 11] = [
    ("method", "<methodKlass>"),
    ("constMethod", "<constMethodKlass>"),
    ("methodData", "<methodDataKlass>"),
    ("constantPool", "<constantPoolKlass>"),
    ("constantPoolCache", "<constantPoolCacheKlass>"),
    ("compiledICHolder", "<compiledICHolderKlass>"),
    ("instanceKlass", "<instanceKlassKlass>"),
    ("objArrayKlass", "<objArrayKlassKlass>"),
    ("typeArrayKlass", "<typeArrayKlassKlass>"),
    ("arrayKlass", "<arrayKlassKlass>"),
    ("klass", "<klassKlass>"),
];
const INTERFACE: u64 = 0x200;

/// The class of each kind of metadata. Empty from JDK 8.
pub struct Metadata(Vec<(Addr, &'static str, &'static str)>);

impl Metadata {
    pub fn resolve(vm: &Vm) -> Result<Self> {
        let mut kinds = Vec::new();
        if quirks::class_bias(&vm.structs) != 0 {
            for (kind, name) in KINDS {
                let class = vm.global_pointer(&format!("Universe::_{kind}KlassObj")).if_exported()?;
                kinds.extend(class.map(|class| (class, kind, name)));
            }
        }
        Ok(Self(kinds))
    }

    pub fn has(&self, class: Addr) -> bool {
        self.0.iter().any(|known| known.0 == class)
    }

    /// The name and size of the object at `at`, if `class` is a class of metadata.
    pub fn measure(&self, vm: &Vm, class: Addr, at: Addr) -> Option<(&'static str, u64)> {
        let &(_, kind, name) = self.0.iter().find(|known| known.0 == class)?;
        Some((name, vm.format.align(size(vm, kind, at).guess()?)))
    }
}

fn size(vm: &Vm, kind: &str, at: Addr) -> Result<u64> {
    let word = vm.word_size();
    let (read, size_of) = (|name| vm.read(at, name).map(|it| it as u32 as u64), |name| vm.structs.size(name));
    let class_size = |name| size_of(name).map(|size| vm.format.align(quirks::class_bias(&vm.structs) + size));
    let table = |name| read(name).map(|words| (words * word).next_multiple_of(8));
    Ok(match kind {
        "method" => read("Method::_method_size")? * word,
        "constMethod" => read("ConstMethod::_constMethod_size")? * word,
        "methodData" => read("methodDataOopDesc::_size")?,
        "constantPool" => size_of("ConstantPool")? + read("ConstantPool::_length")? * word,
        "constantPoolCache" => {
            size_of("constantPoolCacheOopDesc")?
                + read("constantPoolCacheOopDesc::_length")? * size_of("ConstantPoolCacheEntry")?
        }
        "compiledICHolder" => size_of("compiledICHolderOopDesc")?,
        "instanceKlass" => {
            // An interface ends with its implementor, and an anonymous class with its host.
            let is_interface = read("Klass::_access_flags")? & INTERFACE != 0;
            let is_anonymous = read("InstanceKlass::_misc_flags")? & quirks::JDK7_ANONYMOUS_CLASS != 0;
            class_size("InstanceKlass")?
                + table("InstanceKlass::_vtable_len")?
                + table("InstanceKlass::_itable_len")?
                + table("InstanceKlass::_nonstatic_oop_map_size")?
                + (u64::from(is_interface) + u64::from(is_anonymous)) * word
        }
        // An array class has its vtable where an instance class has it.
        "objArrayKlass" | "typeArrayKlass" => {
            class_size("InstanceKlass")? + table("ArrayKlass::_vtable_len")?
        }
        _ => class_size("Klass")?,
    })
}
