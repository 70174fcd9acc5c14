//! The tables that are no class, and the table functions.

use super::engine::{Column, Rows, Table};
use super::{Cell, Database};
use crate::analysis::graph::referrers;
use crate::analysis::loaders;
use crate::error::bail;
use crate::layout::BasicType;
use crate::model::{Call, Class, ClassKind, Item, Object, ThreadScope, Threads, Value, Via};
use crate::{Addr, Result};
use rayon::prelude::*;
use std::rc::Rc;

/// The referrers of so many objects are each found by a walk. More than that pays for an index.
const MOST_WALKS: u32 = 3;

type Filler<'a> = fn(&Database<'a>, Option<Object<'a>>) -> Result<Vec<Vec<Cell>>>;

struct BuiltIn<'d, 'a> {
    database: &'d Database<'a>,
    name: &'static str,
    columns: &'static str,
    is_function: bool,
    fill: Filler<'a>,
}

pub fn built_in<'d, 'a>(database: &'d Database<'a>) -> Vec<Rc<dyn Table + 'd>> {
    let tables: [(_, _, _, Filler<'a>); 9] = [
        ("threads", "this name state virtual daemon", false, threads),
        ("frames", "thread thread_name depth class method file line", false, frames),
        ("locals", "thread thread_name depth class method name value this", false, locals),
        ("classes", "this name superclass loader", false, classes),
        ("loaders", "this class name source classes metaspace retained stale holder", false, all_loaders),
        ("strings", "this value", false, strings),
        ("entries", "position key value key_this this", true, entries),
        ("referents", "this via", true, referents),
        ("referrers", "this via", true, referrers_of),
    ];
    tables
        .map(|(name, columns, is_function, fill)| {
            Rc::new(BuiltIn { database, name, columns, is_function, fill }) as _
        })
        .into()
}

impl Table for BuiltIn<'_, '_> {
    fn name(&self) -> &str {
        self.name
    }

    fn columns(&self) -> Vec<Column> {
        let argument = self.is_function.then(|| Column { name: "argument".into(), is_hidden: true });
        self.columns.split(' ').map(Column::shown).chain(argument).collect()
    }

    fn is_function(&self) -> bool {
        self.is_function
    }

    fn rows(&self, argument: Option<Cell>) -> Result<Box<dyn Rows + '_>> {
        let object = argument.map(|cell| self.database.object(self.name, &cell)).transpose()?;
        Ok(Box::new(match object {
            Some(None) => Vec::new(),
            object => (self.fill)(self.database, object.flatten())?,
        }))
    }
}

impl Rows for Vec<Vec<Cell>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell {
        self[row].get(column).cloned().unwrap_or(Cell::Null)
    }
}

/// Makes rows of each thread and its calls. Each is given the cells that name the thread.
fn of_threads(
    database: &Database<'_>,
    mut add: impl FnMut(&dyn Threads, usize, &[Call<'_>], [Cell; 2]) -> Result<()>,
) -> Result<()> {
    let threads = database.image.threads(ThreadScope::All, database.progress)?;
    for index in 0..threads.count() {
        let stack = threads.stack(index);
        let name = threads.name(index);
        database.objects.problems().report_all(
            stack.problem.map(|problem| problem.of(format!("the stack of \"{name}\" is not whole"))),
        );
        add(
            &*threads,
            index,
            &stack.calls,
            [threads.thread(index).object.map(|it| it.address).into(), (&name).into()],
        )?;
    }
    Ok(())
}

fn threads<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let mut rows = Vec::new();
    of_threads(database, |threads, index, _, [this, name]| {
        let thread = threads.thread(index);
        let daemon = thread
            .object
            .filter(|_| !thread.is_virtual)
            .map(|it| it.thread_field("daemon"))
            .transpose()?
            .flatten();
        rows.push(vec![
            this,
            name,
            thread.status.state().into(),
            thread.is_virtual.into(),
            (daemon != Some(Value::Boolean(false))).into(),
        ]);
        Ok(())
    })?;
    Ok(rows)
}

fn frames<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let mut rows = Vec::new();
    of_threads(database, |_, _, calls, thread| {
        for (depth, call) in (0u64..).zip(calls) {
            let own = [
                depth.into(),
                call.class_name().into(),
                call.name().into(),
                call.method.file().into(),
                call.line().map(u64::from).into(),
            ];
            rows.push(thread.iter().cloned().chain(own).collect());
        }
        Ok(())
    })?;
    Ok(rows)
}

fn locals<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let mut rows = Vec::new();
    of_threads(database, |threads, index, calls, thread| {
        for local in threads.locals(index, &|_| true) {
            let call = calls.get(local.call);
            let value = database
                .objects
                .problems()
                .tolerate(Cell::of(database.objects, local.value))
                .unwrap_or(Cell::Null);
            let [class, method] = [call.map(|it| it.class_name()).into(), call.map(|it| it.name()).into()];
            let own = [
                (local.call as u64).into(),
                class,
                method,
                (&local.name).into(),
                value,
                local.value.reference().into(),
            ];
            rows.push(thread.iter().cloned().chain(own).collect());
        }
        Ok(())
    })?;
    Ok(rows)
}

fn classes<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let row = |class: Class<'_>| {
        let superclass = class.superclass().map(Class::name).transpose()?;
        Ok(vec![class.mirror()?.into(), class.name()?.into(), superclass.into(), class.loader()?.into()])
    };
    database.objects.classes().map(row).collect()
}

fn all_loaders<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let all = loaders::with_holders(&database.graph()?)?
        .into_iter()
        .filter(|loader| loader.reachable || database.has_garbage);
    let row = |it: loaders::Loader| {
        let texts = [&it.class, &it.name, &it.source].map(|text| Cell::from(text.as_ref()));
        let rest = [
            it.classes.into(),
            it.metaspace.into(),
            it.retained.into(),
            it.stale.into(),
            it.holder.as_deref().into(),
        ];
        [it.address.into()].into_iter().chain(texts).chain(rest).collect()
    };
    Ok(all.map(row).collect())
}

fn strings<'a>(database: &Database<'a>, _: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let objects = database.objects;
    (database.interned)()?
        .into_par_iter()
        .map(|string| Ok(vec![string.into(), Cell::of(objects, Value::Reference(string))?]))
        .collect()
}

fn entries<'a>(database: &Database<'a>, object: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let Some(object) = object else { return Ok(Vec::new()) };
    let items = match (object.length()?, object.collection()?) {
        (Some(length), _) => (0..length)
            .map(|index| Ok(Item { key: None, value: object.element(index)? }))
            .collect::<Result<_>>()?,
        (_, Some(collection)) => collection.items(usize::MAX)?,
        _ => bail!(
            "entries() takes a collection or an array, and {} is a {}",
            object.address,
            object.class.name()?
        ),
    };
    let objects = database.objects;
    let row = |(position, item): (usize, &Item)| {
        let key = item.key.map(|key| Cell::of(objects, key)).transpose()?.unwrap_or(Cell::Null);
        let [key_this, this] = [item.key.and_then(Value::reference).into(), item.value.reference().into()];
        Ok(vec![(position as u64).into(), key, Cell::of(objects, item.value)?, key_this, this])
    };
    items.iter().enumerate().map(row).collect()
}

fn referents<'a>(database: &Database<'a>, object: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let Some(object) = object else { return Ok(Vec::new()) };
    let mut slots = Vec::new();
    if object.class.kind() == ClassKind::Array(BasicType::Reference) {
        for index in 0..object.length()?.unwrap_or(0) {
            slots.push((object.element(index)?, Via::Element(index)));
        }
    }
    for (_, field) in object.class.instance_fields()? {
        slots.push((object.read(field)?, Via::Field(field.name.clone())));
    }
    if let Some(class) = object.mirrored()? {
        for field in class.declared_fields()?.iter().filter(|field| field.is_static) {
            slots.push((database.objects.read(object.address, field)?, Via::of_static(class, &field.name)?));
        }
    }
    Ok(slots
        .into_iter()
        .filter_map(|(value, via)| Some(vec![value.reference()?.into(), via.to_string().as_str().into()]))
        .collect())
}

fn referrers_of<'a>(database: &Database<'a>, object: Option<Object<'a>>) -> Result<Vec<Vec<Cell>>> {
    let Some(target) = object.map(|object| object.address) else { return Ok(Vec::new()) };
    let Database { image, progress, .. } = *database;
    let visible = database.visible()?;
    let search = |only: Option<Addr>| -> Result<Vec<(Addr, Addr)>> {
        let found = referrers(image, |other| only.is_none_or(|only| only == other), progress)?.found;
        let seen = found.into_par_iter().filter(|it| visible.is_none_or(|set| set.contains(it.source)));
        let mut pairs: Vec<_> = seen.map(|it| (it.target, it.source)).collect();
        pairs.par_sort_unstable();
        pairs.dedup();
        Ok(pairs)
    };
    let own;
    let pairs = match database.all_references.get() {
        Some(all) => all,
        None if database.referrer_searches.replace(database.referrer_searches.get() + 1) < MOST_WALKS => {
            own = search(Some(target))?;
            &own
        }
        None => search(None).map(|all| database.all_references.get_or_init(|| all))?,
    };
    let mut rows = Vec::new();
    for &(_, source) in pairs[pairs.partition_point(|&(other, _)| other < target)..]
        .iter()
        .take_while(|(other, _)| *other == target)
    {
        let object = database.objects.object(source)?;
        // Finding the index would take a search of the array for each of its elements.
        let slots = if object.class.is_array() { Vec::new() } else { object.slots_holding(target)? };
        let via = slots.first().map_or(
            if object.class.is_array() { "[*]".into() } else { Via::Implied.to_string() },
            Via::to_string,
        );
        rows.push(vec![source.into(), via.as_str().into()]);
    }
    Ok(rows)
}
