//! A call as a test describes it, and the static method that is made up to fit it.

use super::fields::is_reference;
use super::memory::WORD;
use super::{Area, Jvm};

const ACC_STATIC: u64 = 0x8;
const HAS_LINE_NUMBER_TABLE: u64 = 1;
const HAS_LOCAL_VARIABLE_TABLE: u64 = 4;
/// In a table of line numbers: two signed differences follow.
const LONG_PAIR: u8 = 0xff;
const NOP: u8 = 0;
const ACONST_NULL: u8 = 1;
const ICONST_0: u8 = 3;
const ISTORE: u8 = 54;
const ASTORE: u8 = 58;
const RETURN: u8 = 177;

pub struct Call {
    class: String,
    name: String,
    line: u64,
    /// Arguments first.
    pub(super) slots: Vec<Slot>,
    pub(super) arguments: usize,
    pub(super) locked: Vec<u64>,
}

pub(super) struct Slot {
    /// `NAME DESCRIPTOR`, of an int or a reference. A slot that is out of scope has none.
    declaration: Option<String>,
    pub value: u64,
}

pub(super) struct Method {
    pub address: u64,
    /// The bytecode that the call has reached.
    pub bcp: u64,
}

impl Call {
    /// `method` is spelt as `shop/Main.run`.
    pub fn new(method: &str, line: u64) -> Self {
        let (class, name) = method.split_once('.').unwrap();
        Self {
            class: class.into(),
            name: name.into(),
            line,
            slots: Vec::new(),
            arguments: 0,
            locked: Vec::new(),
        }
    }

    pub fn argument(mut self, declaration: &str, value: u64) -> Self {
        self.slots.insert(self.arguments, Slot { declaration: Some(declaration.into()), value });
        self.arguments += 1;
        self
    }

    pub fn local(mut self, declaration: &str, value: u64) -> Self {
        self.slots.push(Slot { declaration: Some(declaration.into()), value });
        self
    }

    /// A slot that the method has not stored to, and that still holds what an earlier call left there.
    pub fn stale_slot(mut self, value: u64) -> Self {
        self.slots.push(Slot { declaration: None, value });
        self
    }

    pub fn locking(mut self, object: u64) -> Self {
        self.locked.push(object);
        self
    }
}

impl Jvm {
    /// A method that stores to each local, on the line before the call's, and then reaches that line.
    pub(super) fn method(&mut self, call: &Call) -> Method {
        let mut parameters = String::new();
        let mut code = vec![NOP];
        let mut variables = Vec::new();
        for (index, slot) in call.slots.iter().enumerate() {
            let Some(declaration) = &slot.declaration else { continue };
            let (name, descriptor) = declaration.split_once(' ').unwrap();
            if index < call.arguments {
                parameters += descriptor;
            } else if is_reference(descriptor) {
                code.extend([ACONST_NULL, ASTORE, index as u8]);
            } else {
                code.extend([ICONST_0, ISTORE, index as u8]);
            }
            // A `LocalVariableTableElement`: start, length, name, descriptor, generic signature, slot.
            let [name, descriptor] = [name, descriptor].map(|text| self.constant(&call.class, text));
            variables.push([code.len() as u64, u8::MAX.into(), name, descriptor, 0, index as u64]);
        }
        let bci = code.len() as u64;
        assert!(bci < 32, "the short form of a line number has five bits for it");
        code.extend([NOP, RETURN]);

        let header_size = self.structs.size("ConstMethod");
        let zigzag_line = 2 * (call.line - 1);
        let lines =
            [vec![LONG_PAIR], self.unsigned5(0), self.unsigned5(zigzag_line), vec![(bci << 3 | 1) as u8, 0]];
        let mut bytes = [vec![0; header_size as usize], code.clone(), lines.concat()].concat();
        // The table of variables, and then its length, end where the ConstMethod ends.
        let numbers = variables.iter().flatten().copied().chain([variables.len() as u64]);
        let table: Vec<u8> = numbers.flat_map(|number| (number as u16).to_le_bytes()).collect();
        bytes.resize((bytes.len() + table.len()).next_multiple_of(WORD as usize) - table.len(), 0);
        bytes.extend(table);

        let const_method = self.memory.add_bytes(Area::CHeap, &bytes);
        let members = [
            ("_constants", self.classes[&call.class].pool),
            ("_name_index", self.constant(&call.class, &call.name)),
            ("_signature_index", self.constant(&call.class, &format!("({parameters})V"))),
            ("_code_size", code.len() as u64),
            ("_max_locals", call.slots.len() as u64),
            ("_constMethod_size", bytes.len() as u64 / WORD),
            ("_flags._flags", HAS_LINE_NUMBER_TABLE | HAS_LOCAL_VARIABLE_TABLE),
        ];
        self.put_all(const_method, "ConstMethod", &members);
        let address = self.malloc("Method", &[("_constMethod", const_method), ("_access_flags", ACC_STATIC)]);
        self.list_method(&call.class, address);
        Method { address, bcp: const_method + header_size + bci }
    }

    fn list_method(&mut self, class: &str, method: u64) {
        self.classes.get_mut(class).unwrap().methods.push(method);
        let array = self.metadata_array(WORD, &self.classes[class].methods.clone());
        self.put(self.klass(class), "InstanceKlass::_methods", array);
    }
}
