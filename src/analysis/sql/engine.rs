//! The glue to SQLite: one kind of virtual table for all tables, and a connection that can only read.
#![allow(unsafe_code)]

use super::Consume;
use super::{Cell, Database, functions};
use crate::error::failure;
use crate::target::prefetch;
use crate::{Error, Harmless, Result, Text, parallel};
use rayon::prelude::*;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::vtab::{self, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor};
use rusqlite::{Connection, ffi};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::{CStr, CString, c_int};
use std::ops::Range;
use std::rc::Rc;

/// A column is read on all cores once this many of its cells have been asked for one by one.
const LEAST_FOR_BULK: usize = 2000;
const STEPS_BETWEEN_CHECKS: c_int = 10_000;
/// `idx_num` of a scan that has no value to look for. Otherwise that is the column.
const WHOLE: c_int = -1;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// `SELECT *` leaves it out.
    pub is_hidden: bool,
}

impl Column {
    pub fn shown(name: &str) -> Self {
        Self { name: name.into(), is_hidden: false }
    }
}

pub trait Table {
    fn name(&self) -> &str;
    fn columns(&self) -> Vec<Column>;
    /// Whether its last column is an argument.
    fn is_function(&self) -> bool {
        false
    }
    fn rows(&self, argument: Option<Cell>) -> Result<Box<dyn Rows + '_>>;
}

pub trait Rows {
    fn count(&self) -> usize;
    fn cell(&self, row: usize, column: usize) -> Cell;
    fn column(&self, column: usize) -> Vec<Cell> {
        (0..self.count()).map(|row| self.cell(row, column)).collect()
    }
}

/// What a query names, and SQLite does not know yet.
pub enum Missing {
    Table(String),
    Column(String),
}

/// A borrow that SQLite's callbacks hold, though their types ask for more.
struct Lent<T: ?Sized + 'static>(&'static T);

// SAFETY: a connection is made, used and dropped within `run`, on one thread, while what is lent lives.
unsafe impl<T: ?Sized> Send for Lent<T> {}
// SAFETY: the same.
unsafe impl<T: ?Sized> Sync for Lent<T> {}
impl<T: ?Sized> std::panic::RefUnwindSafe for Lent<T> {}

/// Runs a query, unless something that it names is missing.
pub fn run(
    database: &Database<'_>,
    tables: &[Rc<dyn Table + '_>],
    sql: &str,
    consume: Consume<'_>,
) -> Result<Option<Missing>> {
    let connection = connect(database, tables).map_err(explain)?;
    let mut statement = match connection.prepare(sql) {
        Ok(statement) if statement.readonly() && statement.column_count() > 0 => statement,
        Ok(_) => return Err(Error::Usage("give one SELECT: a query only reads".into())),
        Err(error) => {
            let message = message_of(&error);
            let name = |prefix| {
                Some(
                    message
                        .strip_prefix(prefix)?
                        .split(" - should this be")
                        .next()?
                        .trim_matches('"')
                        .to_owned(),
                )
            };
            let missing =
                name("no such table: ").map(Missing::Table).or(name("no such column: ").map(Missing::Column));
            return missing.map(Some).ok_or_else(|| {
                Error::Usage(format!("SQL: {}; docs/queries.md has examples", Text::from(message)))
            });
        }
    };
    let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.query([]).map_err(explain)?;
    while let Some(row) = rows.next().map_err(explain)? {
        consume(
            &names,
            (0..names.len())
                .map(|index| row.get_ref(index).map(cell_of))
                .collect::<Result<_, _>>()
                .map_err(explain)?,
        )?;
    }
    Ok(None)
}

fn connect(database: &Database<'_>, tables: &[Rc<dyn Table + '_>]) -> rusqlite::Result<Connection> {
    const MODULE: Module<VirtualTable> = Module::eponymous_only_module();
    let mut connection = Connection::open_in_memory()?;
    // Otherwise a misspelt "column" would be a text.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(|| parallel::check_interrupt().is_err()))?;
    connection.authorizer(Some(|context: AuthContext<'_>| match context.action {
        AuthAction::Attach { .. }
        | AuthAction::Pragma { .. }
        | AuthAction::Function { function_name: "load_extension" } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    for table in tables {
        // SAFETY: see `Lent`.
        let lent = Lent(unsafe { std::mem::transmute::<&dyn Table, &'static dyn Table>(&**table) });
        connection.create_module(table.name(), &MODULE, Some(lent))?;
    }
    for (name, count) in functions::NAMES {
        // SAFETY: see `Lent`.
        let lent =
            Lent(unsafe { std::mem::transmute::<&Database<'_>, &'static Database<'static>>(database) });
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
        connection.create_scalar_function(name, count, flags, move |call| {
            let lent = &lent;
            lent.0
                .call(name, &(0..call.len()).map(|index| cell_of(call.get_raw(index))).collect::<Vec<_>>())
                .map_err(failed)
        })?;
    }
    Ok(connection)
}

fn message_of(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } | rusqlite::Error::SqliteFailure(_, Some(msg)) => {
            msg.clone()
        }
        other => other.to_string(),
    }
}

fn explain(error: rusqlite::Error) -> Error {
    failure!("{}", message_of(&error))
}

fn failed(error: Error) -> rusqlite::Error {
    rusqlite::Error::ModuleError(error.to_string())
}

fn cell_of(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::from(&*String::from_utf8_lossy(bytes)),
    }
}

impl rusqlite::ToSql for Cell {
    fn to_sql(&self, result: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => result.assign_null(),
            Self::Integer(number) => number.to_sql(result),
            Self::Real(number) => number.to_sql(result),
            Self::Text(text) => text.to_sql(result),
            Self::Object(address) => address.to_string().to_sql(result),
        }
    }
}

#[repr(C)]
struct VirtualTable {
    base: ffi::sqlite3_vtab,
    table: Lent<dyn Table>,
    /// Those of a table that is no function, which all its scans share.
    rows: OnceCell<Rc<CachedRows>>,
}

// SAFETY: see `Lent`.
unsafe impl Send for VirtualTable {}

struct CachedRows {
    rows: Box<dyn Rows>,
    columns: Vec<OnceCell<Vec<Cell>>>,
    requests: Vec<std::cell::Cell<usize>>,
    /// The rows in each order that a scan has asked for.
    orders: RefCell<FxHashMap<String, Rc<Vec<u32>>>>,
}

impl CachedRows {
    fn new(table: &'static dyn Table, argument: Option<Cell>) -> rusqlite::Result<Rc<Self>> {
        let count = table.columns().len();
        let rows = table.rows(argument).map_err(failed)?;
        Ok(Rc::new(Self {
            rows,
            columns: vec![OnceCell::new(); count],
            requests: vec![Default::default(); count],
            orders: RefCell::default(),
        }))
    }

    fn column(&self, column: usize) -> &[Cell] {
        self.columns[column].get_or_init(|| self.rows.column(column))
    }

    /// `keys` are the numbers of columns, each with a minus if it descends.
    fn ordered(&self, keys: &str) -> Rc<Vec<u32>> {
        let sort = || {
            let key = |word: &str| {
                Some((self.column(word.trim_start_matches('-').parse().guess()?), word.starts_with('-')))
            };
            let mut rows: Vec<_> = (0..self.rows.count() as u32).collect();
            // A stable sort by each key in turn, the last first.
            for (cells, descends) in keys.split(' ').rev().filter_map(key) {
                let mut pairs: Vec<_> =
                    rows.par_iter().map(|&row| (sort_prefix(&cells[row as usize]), row)).collect();
                pairs.par_sort_by(|(a, first), (b, second)| {
                    let order = match (a, b) {
                        (Prefix::Whole(a), Prefix::Whole(b)) => a.cmp(b),
                        _ => cells[*first as usize].compare(&cells[*second as usize]),
                    };
                    if descends { order.reverse() } else { order }
                });
                rows = pairs.into_iter().map(|(_, row)| row).collect();
            }
            Rc::new(rows)
        };
        self.orders.borrow_mut().entry(keys.into()).or_insert_with(sort).clone()
    }
}

/// Most cells are small enough to be sorted without a look at the column.
enum Prefix {
    Whole([u64; 3]),
    TooLong,
}

fn sort_prefix(cell: &Cell) -> Prefix {
    let mut bytes = [0; 24];
    match cell {
        Cell::Null => {}
        Cell::Integer(number) => return Prefix::Whole([1, (*number as u64) ^ 1 << 63, 0]),
        Cell::Text(text) if text.len() < bytes.len() && !text.contains('\0') => {
            bytes[0] = 1;
            bytes[1..=text.len()].copy_from_slice(text.as_bytes());
        }
        _ => return Prefix::TooLong,
    }
    Prefix::Whole(std::array::from_fn(|index| u64::from_be_bytes(bytes.as_chunks().0[index])))
}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab`.
unsafe impl VTab for VirtualTable {
    type Aux = Lent<dyn Table>;
    type Cursor<'c> = Scan<'c>;

    fn connect(
        _: &mut VTabConnection,
        table: Option<&Self::Aux>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> rusqlite::Result<(Cow<'static, CStr>, Self)> {
        let table = table.ok_or(rusqlite::Error::InvalidQuery)?.0;
        let declare = |column: Column| {
            format!(
                "\"{}\"{}",
                column.name.replace('"', "\"\""),
                if column.is_hidden { " HIDDEN" } else { "" }
            )
        };
        let columns: Vec<_> = table.columns().into_iter().map(declare).collect();
        let schema = CString::new(format!("CREATE TABLE x({})", columns.join(", ")))?;
        Ok((
            schema.into(),
            Self { base: ffi::sqlite3_vtab::default(), table: Lent(table), rows: OnceCell::new() },
        ))
    }

    fn best_index(&self, info: &mut IndexInfo) -> rusqlite::Result<bool> {
        let table = self.table.0;
        let argument = table.is_function().then(|| table.columns().len() as c_int - 1);
        let mut wanted = None;
        for (index, constraint) in info.constraints().enumerate() {
            let is_equality = constraint.is_usable()
                && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ;
            // An index pays only in a join, where the value is not known yet.
            let is_join = argument.is_none()
                && constraint.column() >= 0
                && info.rhs_value(index)?.is_none()
                && info.collation(index)? == "BINARY";
            if is_equality && (is_join || Some(constraint.column()) == argument) {
                wanted = wanted.or(Some((index, constraint.column())));
            }
        }
        info.set_idx_num(wanted.map_or(WHOLE, |(_, column)| column));
        info.set_estimated_cost(if wanted.is_some() { 10.0 } else { 1e6 });
        match wanted {
            Some((index, _)) => {
                info.constraint_usage(index).set_argv_index(1);
                info.constraint_usage(index).set_omit(argument.is_some());
                info.set_estimated_rows(10);
            }
            None if argument.is_some() => return Ok(false),
            None if info.num_of_order_by() > 0 && info.order_bys().all(|order| order.column() >= 0) => {
                let key = |order: vtab::OrderBy<'_>| {
                    format!("{}{}", if order.is_order_by_desc() { "-" } else { "" }, order.column())
                };
                info.set_idx_str(&info.order_bys().map(key).collect::<Vec<_>>().join(" "))?;
                info.set_order_by_consumed(true);
            }
            None => {}
        }
        Ok(true)
    }

    fn open(&self) -> rusqlite::Result<Scan<'_>> {
        Ok(Scan {
            base: ffi::sqlite3_vtab_cursor::default(),
            table: self,
            rows: None,
            order: None,
            places: 0..0,
        })
    }
}

#[repr(C)]
struct Scan<'c> {
    base: ffi::sqlite3_vtab_cursor,
    table: &'c VirtualTable,
    rows: Option<Rc<CachedRows>>,
    order: Option<Rc<Vec<u32>>>,
    /// What is left of the order.
    places: Range<usize>,
}

impl Scan<'_> {
    fn row(&self) -> usize {
        self.order.as_ref().map_or(self.places.start, |order| order[self.places.start] as usize)
    }
}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Scan<'_> {
    fn filter(
        &mut self,
        column: c_int,
        keys: Option<&CStr>,
        arguments: &Filters<'_>,
    ) -> rusqlite::Result<()> {
        let table = self.table.table.0;
        let value = arguments.iter().next().map(cell_of);
        let rows = match self.table.rows.get() {
            _ if table.is_function() => CachedRows::new(table, value.clone())?,
            Some(known) => known.clone(),
            None => CachedRows::new(table, None).map(|rows| self.table.rows.get_or_init(|| rows).clone())?,
        };
        self.places = 0..rows.rows.count();
        self.order = keys.map(|keys| rows.ordered(&keys.to_string_lossy()));
        if let Some(value) = value.filter(|_| !table.is_function()) {
            let order = rows.ordered(&column.to_string());
            let compare = |&row: &u32| rows.column(column as usize)[row as usize].compare(&value);
            self.places = order.partition_point(|row| compare(row).is_lt())
                ..order.partition_point(|row| compare(row).is_le());
            self.order = Some(order);
        }
        self.rows = Some(rows);
        Ok(())
    }

    fn next(&mut self) -> rusqlite::Result<()> {
        self.places.start += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.places.is_empty()
    }

    fn column(&self, result: &mut vtab::Context, column: c_int) -> rusqlite::Result<()> {
        /// How many rows ahead the cells of a sorted scan are prefetched.
        const LOOKAHEAD: usize = 16;
        let cached = self.rows.as_ref().ok_or(rusqlite::Error::InvalidQuery)?;
        let column = column as usize;
        let requests = &cached.requests[column];
        if requests.replace(requests.get() + 1) < LEAST_FOR_BULK && cached.columns[column].get().is_none() {
            return result.set_result(cached.rows.cell(self.row(), column));
        }
        let cells = cached.column(column);
        if let Some(&later) = self.order.as_ref().and_then(|order| order.get(self.places.start + LOOKAHEAD)) {
            prefetch(&cells[later as usize]);
        }
        result.set_result(&cells[self.row()])
    }

    fn rowid(&self) -> rusqlite::Result<i64> {
        Ok(self.row() as i64)
    }
}
