//! Methods: their names, bytecodes, line numbers and local variables.

use super::fields::MetadataArray;
use super::{Class, Vm};
use crate::error::{bail, failure};
use crate::{Addr, Harmless, Result, Text};
use std::ops::Range;

const STATIC: u64 = 0x8;
const SYNCHRONIZED: u64 = 0x20;
const NATIVE: u64 = 0x100;
const INVOKE_VIRTUAL: u8 = 182;
const INVOKE_STATIC: u8 = 184;
const INVOKE_DYNAMIC: u8 = 186;
/// The flags that say which optional tables follow the bytecodes. All releases number them alike.
const HAS_LINES: u64 = 1;
const HAS_CHECKED_EXCEPTIONS: u64 = 2;
const HAS_VARIABLES: u64 = 4;
const HAS_HANDLERS: u64 = 8;
const HAS_GENERIC_SIGNATURE: u64 = 16;
const HAS_PARAMETERS: u64 = 32;
const HAS_ANNOTATIONS: u64 = 0x780;
/// The optional tables from the last to the first, each with the 16-bit numbers in an element.
const TABLES: [(u64, u64); 4] =
    [(HAS_PARAMETERS, 2), (HAS_CHECKED_EXCEPTIONS, 1), (HAS_HANDLERS, 4), (HAS_VARIABLES, 6)];
/// In a `CompressedLineNumberReadStream`: the bytes that end it and that announce a long pair, and how a
/// short pair shares its byte.
const END_OF_LINES: u8 = 0;
const LONG_PAIR: u8 = 0xff;
const LINE_BITS: u8 = 3;

#[derive(Debug)]
pub struct Method {
    pub address: Addr,
    /// The address of its class.
    pub holder: Addr,
    pub class_name: Text,
    pub name: Text,
    pub descriptor: Text,
    pub file: Option<Text>,
    pub bytecodes: Range<Addr>,
    pub max_locals: u16,
    pub is_static: bool,
    pub is_native: bool,
    pub is_synchronized: bool,
    pub pool: Addr,
    /// In the order of the class file.
    lines: Vec<Line>,
    /// Where its optional tables end, and which it has.
    tables_end: Addr,
    flags: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Line {
    /// Its first bytecode index.
    start: u32,
    number: u32,
}

pub struct NameAndType {
    pub name: Text,
    pub descriptor: Text,
}

/// An entry of a method's exception table, in bytecode indexes.
pub struct Handler {
    pub guarded: Range<u32>,
    pub target: u32,
}

/// An entry of a method's table of local variables.
pub struct Variable {
    pub slot: u16,
    pub scope: Range<u32>,
    pub name: Text,
    pub descriptor: Text,
}

impl Vm {
    pub fn method(&self, address: Addr) -> Result<&Method> {
        match self.methods.get(address) {
            Some(known) => Ok(known),
            None => Ok(self.methods.insert(address, Method::read(self, address)?)),
        }
    }

    /// The method at `address`, if some loaded class lists it.
    pub fn listed_method(&self, address: Addr) -> Option<&Method> {
        let constant = self.pointer(address, "Method::_constMethod").guess()?;
        let pool = self.pointer(constant, "ConstMethod::_constants").guess()?;
        let holder = self.pointer(pool, "ConstantPool::_pool_holder").guess()?;
        let listed = self.classes().guess()?.loaded_at(holder)?.methods().guess()?;
        if listed.contains(&address) { self.method(address).guess() } else { None }
    }
}

impl Class<'_> {
    pub fn methods(self) -> Result<Vec<Addr>> {
        let vm = self.vm();
        let array =
            if self.is_array() { Addr::NULL } else { vm.pointer(self.address(), "InstanceKlass::_methods")? };
        let MetadataArray { first, length: count } = vm.metadata_array(array, vm.word_size())?;
        if vm.structs.has("Array<int>::_length") {
            return Ok(vm.memory().pointers(first, count)?);
        }
        (0..count)
            .map(|index| Ok(vm.references.field(vm.memory(), first + index * vm.references.size)?))
            .collect()
    }

    /// The method that a backtrace names by its `method_idnum`.
    pub fn method_numbered(self, number: u64) -> Result<Option<Addr>> {
        let vm = self.vm();
        let methods = self.methods()?;
        // The number is the method's index, unless the class was redefined or shared.
        for &method in methods.get(number as usize).into_iter().chain(&methods) {
            if vm.read(vm.pointer(method, "Method::_constMethod")?, "ConstMethod::_method_idnum")? == number {
                return Ok(Some(method));
            }
        }
        Ok(None)
    }

    /// The `JavaThread` that is initialising it.
    pub fn initializer(self) -> Result<Option<Addr>> {
        let vm = self.vm();
        if self.is_array() {
            return Ok(None);
        }
        let state = vm.memory().u8(vm.member(self.address(), "InstanceKlass::_init_state")?)?;
        if i64::from(state) != vm.structs.constant("InstanceKlass::being_initialized")? {
            return Ok(None);
        }
        Ok(vm.pointer(self.address(), "InstanceKlass::_init_thread")?.non_null())
    }

    fn source_file(self, pool: Addr) -> Result<Option<Text>> {
        let vm = self.vm();
        if let Ok(symbol) = vm.pointer(self.address(), "InstanceKlass::_source_file_name") {
            return Ok(if symbol.is_null() { None } else { Some(vm.symbol(symbol)?) });
        }
        let index = vm.read(pool, "ConstantPool::_source_file_name_index");
        match index.or_else(|_| vm.read(self.address(), "InstanceKlass::_source_file_name_index"))? {
            0 => Ok(None),
            index => vm.pool_symbol(pool, index).map(Some),
        }
    }
}

impl Method {
    fn read(vm: &Vm, address: Addr) -> Result<Self> {
        let constant = vm.pointer(address, "Method::_constMethod")?;
        let pool = vm.pointer(constant, "ConstMethod::_constants")?;
        let class = vm
            .classes()?
            .at(vm.pointer(pool, "ConstantPool::_pool_holder")?)
            .filter(|class| !class.is_array());
        let class = class.ok_or_else(|| failure!("there is no method at {address}"))?;
        let read = |name| vm.read(constant, name);
        let access = vm.read(vm.member(address, "Method::_access_flags")?, "AccessFlags::_flags")?;
        let start = constant + vm.structs.size("ConstMethod")?;
        let mut method = Self {
            address,
            holder: class.address(),
            class_name: class.name()?.clone(),
            name: vm.pool_symbol(pool, read("ConstMethod::_name_index")?)?,
            descriptor: vm.pool_symbol(pool, read("ConstMethod::_signature_index")?)?,
            file: class.source_file(pool)?,
            bytecodes: start..start + read("ConstMethod::_code_size")?,
            max_locals: read("ConstMethod::_max_locals")
                .or_else(|_| vm.read(address, "Method::_max_locals"))? as u16,
            is_static: access & STATIC != 0,
            is_native: access & NATIVE != 0,
            is_synchronized: access & SYNCHRONIZED != 0,
            pool,
            lines: Vec::new(),
            tables_end: constant + read("ConstMethod::_constMethod_size")?.wrapping_mul(vm.word_size()),
            flags: read("ConstMethod::_flags._flags|ConstMethod::_flags")?,
        };
        if !method.descriptor.as_str().starts_with('(') {
            bail!("there is no method at {address}");
        }
        if method.flags & HAS_LINES != 0 {
            method.lines = method.read_lines(vm)?;
        }
        Ok(method)
    }

    /// Pairs of differences: both in one byte where they fit.
    fn read_lines(&self, vm: &Vm) -> Result<Vec<Line>> {
        let mut stream = vm.stream(self.bytecodes.end);
        let mut lines = Vec::new();
        let mut line = Line::default();
        while stream.at < self.tables_end && lines.len() <= usize::from(u16::MAX) {
            let (to_start, to_number) = match stream.byte()? {
                END_OF_LINES => break,
                LONG_PAIR => (stream.signed()?, stream.signed()?),
                packed => ((packed >> LINE_BITS).into(), (packed % (1 << LINE_BITS)).into()),
            };
            line.start = line.start.wrapping_add_signed(to_start);
            line.number = line.number.wrapping_add_signed(to_number);
            lines.push(line);
        }
        Ok(lines)
    }

    pub fn line_of(&self, bytecode_index: u32) -> Option<u32> {
        if let Some(exact) = self.lines.iter().find(|line| line.start == bytecode_index) {
            return Some(exact.number);
        }
        let earlier = self.lines.iter().filter(|line| line.start < bytecode_index);
        Some(earlier.max_by_key(|line| line.start)?.number)
    }

    /// As a stack trace names a line of it.
    pub fn place(&self, line: Option<u32>) -> String {
        let source = super::source_of(self.is_native, self.file.as_ref(), line);
        format!("{}.{}({source})", self.class_name, self.name)
    }

    /// Whether its class is one in which the JDK puts compiled `LambdaForm`s, which pass a method handle's
    /// arguments on. HotSpot marks these with the intrinsic `_compiledLambdaForm`, but not every release
    /// exports its number. The hidden flag covers other methods too.
    pub fn is_in_lambda_form_class(&self) -> bool {
        let name = self.class_name.as_str().strip_prefix("java.lang.invoke.");
        name.is_some_and(|name| name.ends_with("$Holder") || name.starts_with("LambdaForm$"))
    }

    /// Whether it is one of the VM's own native methods, which enter and leave continuations.
    pub fn is_internal(&self) -> bool {
        self.is_native
            && self.class_name.as_str() == "jdk.internal.vm.Continuation"
            && ["enterSpecial", "doYield"].contains(&self.name.as_str())
    }

    /// The descriptor of each parameter.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        parameters(self.descriptor.as_str())
    }

    /// What the bytecode at `index` calls; `None` unless it is an `invoke` that names its method. The VM rewrites
    /// calls through method handles into bytecodes of its own.
    pub fn named_callee(&self, vm: &Vm, index: u32) -> Result<Option<NameAndType>> {
        let at = self.bytecodes.start + index.into();
        let opcode = vm.memory().u8(at)?;
        if !(INVOKE_VIRTUAL..INVOKE_DYNAMIC).contains(&opcode) {
            return Ok(None);
        }
        self.called_by(vm, opcode, at + 1).map(Some)
    }

    fn called_by(&self, vm: &Vm, opcode: u8, operand: Addr) -> Result<NameAndType> {
        let first = self.pool + vm.structs.size("ConstantPool")?;
        let entry = |index: u64| vm.memory().u32(first + index * vm.word_size()).map(u64::from);
        // The upper half of a call's constant names a `NameAndType`.
        let halves = entry(entry(self.called_constant(vm, opcode, operand)?)? >> 16)?;
        Ok(NameAndType {
            name: vm.pool_symbol(self.pool, halves & 0xffff)?,
            descriptor: vm.pool_symbol(self.pool, halves >> 16)?,
        })
    }

    /// How many slots of operands the call at `index` passes. JDK 20 and later export what this needs.
    pub fn passed_slots(&self, vm: &Vm, index: u32) -> Result<usize> {
        let at = self.bytecodes.start + index.into();
        let opcode = vm.memory().u8(at)?;
        let descriptor = self.called_by(vm, opcode, at + 1)?.descriptor;
        let has_receiver = ![INVOKE_STATIC, INVOKE_DYNAMIC].contains(&opcode);
        // A call through a method handle passes one more argument of the VM's own.
        let has_appendix = opcode >= INVOKE_DYNAMIC;
        Ok(usize::from(has_receiver) + slots(descriptor.as_str()) + usize::from(has_appendix))
    }

    /// The index of a call's constant. The VM has rewritten the operand into the number of an entry in the
    /// `ConstantPoolCache`, which names it.
    fn called_constant(&self, vm: &Vm, opcode: u8, operand: Addr) -> Result<u64> {
        let cache = vm.pointer(self.pool, "ConstantPool::_cache")?;
        let operand = vm.memory().i32(operand)?;
        let is_dynamic = opcode == INVOKE_DYNAMIC;
        // Some releases store the complement.
        let number = if is_dynamic { operand.max(!operand) as u64 } else { u64::from(operand as u16) };
        let (entries, entry_type) = if is_dynamic {
            ("ConstantPoolCache::_resolved_indy_entries", "ResolvedIndyEntry")
        } else {
            ("ConstantPoolCache::_resolved_method_entries", "ResolvedMethodEntry")
        };
        if let Ok(array) = vm.pointer(cache, entries) {
            let first = vm.metadata_array(array, vm.word_size())?.first;
            let entry = first + number.wrapping_mul(vm.structs.size(entry_type)?);
            return vm.read(entry, &format!("{entry_type}::_cpool_index"));
        }
        let first = cache + vm.structs.size("ConstantPoolCache")?;
        let entry = first + number.wrapping_mul(vm.structs.size("ConstantPoolCacheEntry")?);
        Ok((vm.read(entry, "ConstantPoolCacheEntry::_indices")? as u16).into())
    }

    /// How many slots its arguments take.
    pub fn argument_slots(&self) -> usize {
        usize::from(!self.is_static) + slots(self.descriptor.as_str())
    }

    /// An optional table, as 16-bit numbers. They lie back to back at the method's end, each before its
    /// length.
    fn table(&self, vm: &Vm, wanted: u64) -> Result<Vec<u16>> {
        let mut end =
            self.tables_end - u64::from((self.flags & HAS_ANNOTATIONS).count_ones()) * vm.word_size();
        end = end - 2 * u64::from(self.flags & HAS_GENERIC_SIGNATURE != 0);
        for (flag, width) in TABLES {
            if self.flags & flag != 0 {
                let size = 2 * width * u64::from(vm.memory().u16(end - 2)?);
                end = end - 2 - size;
                if flag == wanted {
                    let bytes = vm.memory().bytes(end, size)?;
                    let (numbers, _) = bytes.as_chunks();
                    return Ok(numbers.iter().copied().map(u16::from_le_bytes).collect());
                }
            }
        }
        Ok(Vec::new())
    }

    /// Empty unless the class was compiled with `-g`.
    pub fn variables(&self, vm: &Vm) -> Result<Vec<Variable>> {
        let variable = |&[start, length, name, descriptor, _, slot]: &[u16; 6]| {
            let scope = u32::from(start)..u32::from(start) + u32::from(length);
            let name = vm.pool_symbol(self.pool, name.into())?;
            let descriptor = vm.pool_symbol(self.pool, descriptor.into())?;
            Ok(Variable { slot, scope, name, descriptor })
        };
        self.table(vm, HAS_VARIABLES)?.as_chunks().0.iter().map(variable).collect()
    }

    pub fn handlers(&self, vm: &Vm) -> Result<Vec<Handler>> {
        let handler = |&[start, end, target, _]: &[u16; 4]| Handler {
            guarded: start.into()..end.into(),
            target: target.into(),
        };
        Ok(self.table(vm, HAS_HANDLERS)?.as_chunks().0.iter().map(handler).collect())
    }
}

fn slots(descriptor: &str) -> usize {
    parameters(descriptor).map(|parameter| 1 + usize::from(["J", "D"].contains(&parameter))).sum()
}

/// The descriptor of each parameter in a method's descriptor.
pub fn parameters(descriptor: &str) -> impl Iterator<Item = &str> {
    let mut rest = descriptor.strip_prefix('(').unwrap_or_default();
    std::iter::from_fn(move || {
        let element = rest.trim_start_matches('[');
        let length = match element.bytes().next()? {
            b')' => return None,
            b'L' => element.find(';')? + 1,
            _ => 1,
        };
        let (parameter, later) = rest.split_at_checked(rest.len() - element.len() + length)?;
        rest = later;
        Some(parameter)
    })
}
