//! Queries over the heap. SQLite parses and plans them, and asks for the tables and the functions here.

mod cell;
mod class_table;
mod engine;
mod functions;
mod tables;

pub use cell::Cell;

use crate::analysis::class_names;
use crate::analysis::graph::{Graph, Paths};
use crate::error::bail;
use crate::model::{Image, ObjectSet, Objects};
use crate::{Addr, Progress, Result, Text};
use class_table::ClassTable;
use engine::Table;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// After a class's name, this adds its subclasses to the table.
const WITH_SUBCLASSES: char = '+';

/// Gives the interned Strings, if the image has a StringTable.
pub type Interned<'a> = &'a dyn Fn() -> Result<Vec<Addr>>;

/// The heap, with what a query has needed of it so far.
pub struct Database<'a> {
    image: &'a dyn Image,
    objects: &'a dyn Objects,
    cache: &'a crate::analysis::graph::Cache,
    progress: &'a dyn Progress,
    interned: Interned<'a>,
    has_garbage: bool,
    paths: RefCell<Option<Paths<'a>>>,
    field_paths: RefCell<FxHashMap<String, class_table::FieldPath<'a>>>,
    /// How many times referrers were asked for, and then all references as (target, source).
    referrer_searches: std::cell::Cell<u32>,
    all_references: OnceCell<Vec<(Addr, Addr)>>,
}

impl<'a> Database<'a> {
    pub fn new(
        image: &'a dyn Image,
        cache: &'a crate::analysis::graph::Cache,
        interned: Interned<'a>,
        has_garbage: bool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        Ok(Self {
            image,
            objects: image.objects()?,
            cache,
            progress,
            interned,
            has_garbage,
            paths: RefCell::default(),
            field_paths: RefCell::default(),
            referrer_searches: Default::default(),
            all_references: OnceCell::new(),
        })
    }

    fn graph(&self) -> Result<Graph<'a>> {
        Graph::new(self.image, self.cache, self.progress)
    }

    /// The objects that a query sees; `None` for all.
    fn visible(&self) -> Result<Option<&'a ObjectSet>> {
        if self.has_garbage { Ok(None) } else { self.image.reachable(self.progress).map(Some) }
    }

    /// Gives each row to `consume`, with the names of the columns.
    pub fn query(&self, sql: &str, consume: Consume<'_>) -> Result<()> {
        // Which classes and paths a query names is learnt from what SQLite misses.
        let mut classes = Vec::<Rc<ClassTable<'_, 'a>>>::new();
        loop {
            let mut all = tables::built_in(self);
            all.extend(classes.iter().map(|table| table.clone() as Rc<dyn Table>));
            match engine::run(self, &all, sql, consume)? {
                None => return Ok(()),
                Some(engine::Missing::Table(name)) if classes.iter().all(|table| table.name() != name) => {
                    let named = class_names::resolve(self.objects, name.trim_end_matches(WITH_SUBCLASSES))?;
                    classes.push(Rc::new(ClassTable::new(
                        self,
                        named,
                        name.ends_with(WITH_SUBCLASSES),
                        name,
                    )?));
                }
                Some(engine::Missing::Table(name)) => bail!("there is no table {}", Text::from(name)),
                Some(engine::Missing::Column(name)) => add_path(&all, &classes, &name)?,
            }
        }
    }
}

/// Makes a path of fields a column of each class that has it. SQLite may have put a table's alias before it.
fn add_path(all: &[Rc<dyn Table + '_>], classes: &[Rc<ClassTable<'_, '_>>], name: &str) -> Result<()> {
    let mut known = Vec::new();
    for path in std::iter::once(name).chain(name.match_indices('.').map(|(dot, _)| &name[dot + 1..])) {
        let mut is_added = false;
        for table in classes {
            is_added |= table.add_path(path, &mut known)?;
        }
        if is_added {
            return Ok(());
        }
    }
    if classes.is_empty() {
        known.extend(all.iter().flat_map(|table| table.columns()).map(|column| column.name));
    }
    let nearest = class_names::nearest(name, known.iter().map(String::as_str));
    bail!("there is no column {}{nearest}; a text goes in 'single quotes'", Text::from(name))
}

/// Takes the names of the columns, and one row.
pub type Consume<'c> = &'c mut dyn FnMut(&[String], Vec<Cell>) -> Result<()>;
