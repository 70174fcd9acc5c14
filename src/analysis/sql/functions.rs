//! The functions that take an object.

use super::class_table::{FieldPath, Reached};
use super::{Cell, Database};
use crate::analysis::graph::Locals;
use crate::error::bail;
use crate::model::{ClassKind, Object, Value};
use crate::{Harmless, Result, Text};
use rustc_hash::FxHashMap;

/// Each with the number of its arguments.
pub const NAMES: [(&str, i32); 8] = [
    ("class", 1),
    ("size", 1),
    ("retained", 1),
    ("holder", 1),
    ("length", 1),
    ("reachable", 1),
    ("field", 2),
    ("object", 1),
];

impl<'a> Database<'a> {
    fn object_at(&self, cell: &Cell) -> Result<Option<Object<'a>>> {
        let Some(address) = cell.address() else { return Ok(None) };
        Ok(self.objects.object(address).guess())
    }

    /// The object that an argument of `function` names. `None` for NULL.
    pub(super) fn object(&self, function: &str, cell: &Cell) -> Result<Option<Object<'a>>> {
        match (cell, self.object_at(cell)?) {
            (Cell::Null, _) => Ok(None),
            (_, Some(object)) => Ok(Some(object)),
            _ => bail!(
                "{function}() takes an object, and not {cell}; for a String or a box, end its path in .this, as in \"name.this\""
            ),
        }
    }

    pub(super) fn call(&self, function: &str, arguments: &[Cell]) -> Result<Cell> {
        let first = &arguments[0];
        if function == "object" {
            let path = first.text().unwrap_or_default();
            let named = |name: &str| crate::analysis::class_names::named(self.objects, name);
            let prefix = crate::analysis::field_path::static_field(self.objects, &path, named)?;
            return match crate::analysis::field_path::follow(self.objects, &path, prefix)? {
                Value::Reference(address) => Ok(address.into()),
                primitive => Cell::of(self.objects, primitive),
            };
        }
        // SQL's own function of this name counts characters.
        if function == "length" && !matches!(first, Cell::Null) && self.object_at(first)?.is_none() {
            return Ok(
                (first.text().map_or(first.to_string().len(), |text| text.chars().count()) as u64).into()
            );
        }
        let Some(object) = self.object(function, first)? else { return Ok(Cell::Null) };
        Ok(match function {
            "class" => object.class.name()?.into(),
            "size" => object.size()?.into(),
            "reachable" => self.image.reachable(self.progress)?.contains(object.address).into(),
            "retained" => {
                let tree = self.graph()?.dominators(Locals::Equal)?;
                tree.node(object.address).map_or(0, |node| tree.retained(node)).into()
            }
            "holder" => {
                let mut known = self.paths.borrow_mut();
                let paths = match &mut *known {
                    Some(paths) => paths,
                    unknown => unknown.insert(self.graph()?.paths(Locals::Fallback)?),
                };
                paths.holder(object.address)?.into()
            }
            "length" if object.class.kind() == ClassKind::String => {
                self.objects.string(object.address, 0)?.map(|it| u64::from(it.length)).into()
            }
            "length" => match object.length()? {
                Some(length) => u64::from(length).into(),
                None => object.collection()?.map(|collection| collection.size()).transpose()?.into(),
            },
            _ => self.field(object, &arguments[1].text().unwrap_or_default())?,
        })
    }

    fn field(&self, object: Object<'a>, path: &str) -> Result<Cell> {
        let mut known = self.field_paths.borrow_mut();
        let fields = known.entry(path.to_owned()).or_insert_with(|| FieldPath::new(self.objects, path));
        if let Reached::Lacking(end) = fields.follow(object)? {
            let names = end.class.instance_fields()?.into_iter().map(|(_, field)| field.name.as_str());
            bail!(
                "{} has no field for {}{}",
                end.class.name()?,
                Text::from(path),
                crate::analysis::class_names::nearest(path, names)
            );
        }
        fields.cell(object, &mut FxHashMap::default())
    }
}
