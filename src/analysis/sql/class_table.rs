//! A class as a table. Only the columns that a query uses are read, on all cores.

use super::engine::{Column, Rows, Table};
use super::{Cell, Database};
use crate::error::cached;
use crate::model::{Class, ClassSet, Field, Found, Object, Objects, Value, gather};
use crate::{Addr, Harmless, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::OnceLock;

/// As a column, and as the last step of a path: the object itself, even if it is a String.
const THIS: &str = "this";
/// A worker remembers the cells of this many objects, since many rows often share one.
const REMEMBERED: usize = 4096;
const ROWS_IN_JOB: usize = 1 << 15;

pub struct ClassTable<'d, 'a> {
    database: &'d Database<'a>,
    name: String,
    classes: ClassSet,
    named: Class<'a>,
    /// `this` and the fields, and then the paths that the query has named.
    columns: RefCell<Vec<Column>>,
    instances: OnceLock<Vec<(Addr, u32)>>,
}

/// A path of fields, each looked up once for each class that it meets.
pub(super) struct FieldPath<'a> {
    steps: Vec<(String, Vec<OnceLock<Option<&'a Field>>>)>,
    ends_in_this: bool,
}

/// How far a path has led.
pub(super) enum Reached<'a> {
    End(Value),
    Null,
    /// This object has no such field.
    Lacking(Object<'a>),
}

impl<'a> FieldPath<'a> {
    pub fn new(objects: &dyn Objects, path: &str) -> Self {
        let mut names: Vec<_> = path.split('.').collect();
        let ends_in_this = names.pop_if(|last| *last == THIS).is_some();
        let step =
            |name: &str| (name.to_owned(), (0..objects.class_count()).map(|_| OnceLock::new()).collect());
        Self { steps: names.into_iter().map(step).collect(), ends_in_this }
    }

    pub fn follow(&self, start: Object<'a>) -> Result<Reached<'a>> {
        let mut object = start;
        let mut value = Value::Reference(start.address);
        for (index, (name, fields)) in self.steps.iter().enumerate() {
            if index > 0 {
                match value {
                    Value::Reference(Addr::NULL) => return Ok(Reached::Null),
                    Value::Reference(address) => object = start.objects().object(address)?,
                    _ => return Ok(Reached::Lacking(object)),
                }
            }
            let find = || Ok(object.class.find_field(name, false)?.map(|(_, field)| field));
            let field = match object.class.id.index {
                Some(class) => *cached(&fields[class as usize], find)?,
                None => find()?,
            };
            let Some(field) = field else { return Ok(Reached::Lacking(object)) };
            value = object.read(field)?;
        }
        Ok(Reached::End(value))
    }

    pub fn cell(&self, start: Object<'a>, remembered: &mut FxHashMap<Addr, Cell>) -> Result<Cell> {
        let Reached::End(value) = self.follow(start)? else { return Ok(Cell::Null) };
        let Value::Reference(address) = value else { return Cell::of(start.objects(), value) };
        if self.ends_in_this {
            return Ok(address.into());
        }
        if let Some(known) = remembered.get(&address) {
            return Ok(known.clone());
        }
        let cell = Cell::of(start.objects(), value)?;
        if remembered.len() < REMEMBERED {
            remembered.insert(address, cell.clone());
        }
        Ok(cell)
    }
}

impl<'d, 'a> ClassTable<'d, 'a> {
    pub fn new(
        database: &'d Database<'a>,
        named: Vec<Class<'a>>,
        has_subclasses: bool,
        name: String,
    ) -> Result<Self> {
        let depth = if has_subclasses { usize::MAX } else { 1 };
        let classes = ClassSet::new(database.objects, |class| {
            class.ancestry().take(depth).any(|class| named.contains(&class))
        });
        let mut columns = vec![Column::shown(THIS)];
        for class in named[0].ancestry().collect::<Vec<_>>().into_iter().rev() {
            for field in
                class.declared_fields()?.iter().filter(|field| !field.is_static && !field.is_injected)
            {
                // SQL's names ignore case.
                if columns.iter().all(|column| !column.name.eq_ignore_ascii_case(field.name.as_str())) {
                    columns.push(Column::shown(field.name.as_str()));
                }
            }
        }
        Ok(Self {
            database,
            name,
            classes,
            named: named[0],
            columns: columns.into(),
            instances: OnceLock::new(),
        })
    }

    fn instances(&self) -> Result<&Vec<(Addr, u32)>> {
        cached(&self.instances, || {
            let Database { image, progress, .. } = *self.database;
            let visible = self.database.visible()?;
            let classes = &self.classes;
            let mut all = Vec::new();
            let pick = |object: Found<'_>, found: &mut Vec<(Addr, u32)>| {
                if classes.has(object.class) && visible.is_none_or(|set| set.contains(object.address)) {
                    found.push((object.address, object.class));
                }
            };
            gather(image, progress, pick, |found| {
                all.extend(found);
                Ok(())
            })?;
            Ok(all)
        })
    }

    /// Makes `path` a column if some row has it. Otherwise it adds the names that there are to `known`.
    pub fn add_path(&self, path: &str, known: &mut Vec<String>) -> Result<bool> {
        let objects = self.database.objects;
        known.extend(self.columns().into_iter().map(|column| column.name));
        if self.columns().iter().any(|column| column.name.eq_ignore_ascii_case(path)) {
            return Ok(false);
        }
        let fields = FieldPath::new(objects, path);
        let mut lacking = FxHashMap::default();
        let mut is_there = false;
        for &(address, class) in self.instances()?.iter() {
            match fields.follow(Object { class: objects.class(class), address }).guess() {
                Some(Reached::End(_)) => is_there = true,
                Some(Reached::Lacking(object)) => _ = lacking.insert(object.class.id, object.class),
                Some(Reached::Null) | None => {}
            }
            if is_there {
                break;
            }
        }
        if !is_there && lacking.is_empty() {
            // No row gets that far, so only the declared types can tell.
            match self.declared_end(path)? {
                Some(class) => _ = lacking.insert(class.id, class),
                None => is_there = true,
            }
        }
        for class in lacking.into_values() {
            known.extend(
                class.instance_fields()?.into_iter().map(|(_, field)| field.name.as_str().to_owned()),
            );
        }
        if is_there {
            self.columns.borrow_mut().push(Column { name: path.into(), is_hidden: true });
        }
        Ok(is_there)
    }

    /// The declared class that lacks a step of the path, if one does.
    fn declared_end(&self, path: &str) -> Result<Option<Class<'a>>> {
        let mut class = self.named;
        for step in path.split('.').filter(|&step| step != THIS) {
            let Some((_, field)) = class.find_field(step, false)? else { return Ok(Some(class)) };
            let declared =
                crate::analysis::class_names::named(self.database.objects, field.descriptor.as_str());
            // An interface or `Object` says nothing of fields.
            match declared.first() {
                Some(&next) if !next.instance_fields()?.is_empty() => class = next,
                _ => break,
            }
        }
        Ok(None)
    }
}

impl Table for ClassTable<'_, '_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> Vec<Column> {
        self.columns.borrow().clone()
    }

    fn rows(&self, _: Option<Cell>) -> Result<Box<dyn Rows + '_>> {
        let objects = self.database.objects;
        let paths = self.columns().iter().map(|column| (column.name.clone(), OnceLock::new())).collect();
        Ok(Box::new(Instances {
            objects,
            all: self.instances()?,
            paths,
            has_garbage: self.database.has_garbage,
        }))
    }
}

struct Instances<'r, 'a> {
    objects: &'a dyn Objects,
    all: &'r [(Addr, u32)],
    paths: Vec<(String, OnceLock<FieldPath<'a>>)>,
    has_garbage: bool,
}

impl Instances<'_, '_> {
    fn read(
        &self,
        (address, class): (Addr, u32),
        column: usize,
        remembered: &mut FxHashMap<Addr, Cell>,
    ) -> Cell {
        let (name, path) = &self.paths[column];
        let path = path.get_or_init(|| FieldPath::new(self.objects, name));
        let cell = path.cell(Object { class: self.objects.class(class), address }, remembered);
        // The references in garbage may be stale, which is no loss.
        if self.has_garbage { cell.guess() } else { self.objects.problems().tolerate(cell) }
            .unwrap_or(Cell::Null)
    }
}

impl Rows for Instances<'_, '_> {
    fn count(&self) -> usize {
        self.all.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell {
        self.read(self.all[row], column, &mut FxHashMap::default())
    }

    fn column(&self, column: usize) -> Vec<Cell> {
        let cells = self.all.par_iter().with_min_len(ROWS_IN_JOB);
        cells
            .map_init(FxHashMap::default, |remembered, &instance| self.read(instance, column, remembered))
            .collect()
    }
}
