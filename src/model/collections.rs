//! The JDK's common collections and builders, read as their contents.

use super::storage::{KNOWN, Storage};
use super::{Class, Field, Object, Value};
use crate::error::{bail, failure};
use crate::{Addr, Result, Text};
use rustc_hash::FxHashSet;

/// A list, a set or a map.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    /// The object that really holds the contents, as an instance of the JDK's class.
    holder: Object<'a>,
    storage: Storage,
    view: View,
}

/// What a collection shows of the map that holds its contents.
#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    Whole,
    Keys,
    Values,
}

#[derive(Clone, Copy)]
pub struct Item {
    pub key: Option<Value>,
    pub value: Value,
}

/// The fields of a collection that counts its items and keeps them in one growing array.
#[derive(Clone, Copy)]
pub struct CountedTable<'a> {
    pub count: &'a Field,
    pub table: &'a Field,
}

impl<'a> Class<'a> {
    /// The JDK's class that it is read as, and how that keeps its items.
    fn storage(self) -> Option<(Self, Storage)> {
        let problems = self.objects.problems();
        self.ancestry().find_map(|class| {
            let name = problems.tolerate(class.name())?.as_str().strip_prefix("java.util.")?;
            let &(_, storage) = KNOWN.iter().find(|(known, _)| *known == name)?;
            if let Storage::Delegate(field) | Storage::Slice(field) = storage {
                problems.tolerate(class.find_field(field, false))??;
            }
            Some((class, storage))
        })
    }

    /// For work on millions of collections, which cannot afford to look fields up by name.
    pub(crate) fn counted_table(self) -> Result<Option<CountedTable<'a>>> {
        let (class, table, count) = match self.storage() {
            Some((class, Storage::Array(table, Some(count)))) => (class, table, count),
            Some((class, Storage::Buckets | Storage::Ordered)) => (class, "table", "size"),
            _ => return Ok(None),
        };
        let fields = class.find_field(table, false)?.zip(class.find_field(count, false)?);
        Ok(fields.map(|((_, table), (_, count))| CountedTable { count, table }))
    }
}

impl<'a> Object<'a> {
    pub(crate) fn collection(self) -> Result<Option<Collection<'a>>> {
        let mut object = self;
        let mut view = View::Whole;
        // Wrappers nest; the bound only stops a loop.
        for _ in 0..32 {
            let Some((class, storage)) = object.class.storage() else { break };
            let holder = Object { class, ..object };
            let field;
            (field, view) = match storage {
                Storage::Delegate(field) => (field, view),
                Storage::Keys(field) => (field, View::Keys),
                Storage::Values(field) => (field, View::Values),
                _ => return Ok(Some(Collection { holder, storage, view })),
            };
            let Some(inner) = holder.child(field)? else { break };
            object = inner;
        }
        Ok(None)
    }

    /// The text in a `StringBuilder` or a `StringBuffer`.
    pub(crate) fn builder_text(self) -> Result<Option<Text>> {
        if !self.class.extends("java/lang/AbstractStringBuilder") {
            return Ok(None);
        }
        let Some(array) = self.child("value")? else { return Ok(None) };
        let is_utf16 = !self.has("coder") || self.integer("coder")? != 0;
        let count = self.integer("count")? as u32;
        // From JDK 9 the array is a byte[], even for UTF-16.
        let elements = if is_utf16 && self.has("coder") { count.saturating_mul(2) } else { count };
        let bytes = self.objects().elements(array, elements)?;
        Ok(Some(if is_utf16 { Text::from_utf16le(&bytes) } else { Text::from_latin1(&bytes) }))
    }
}

/// Collects items up to a limit.
struct Gatherer {
    items: Vec<Item>,
    limit: usize,
    /// The nodes passed, since a collection that was changed without a lock may loop.
    seen: FxHashSet<Addr>,
}

impl Gatherer {
    fn is_full(&self) -> bool {
        self.items.len() >= self.limit
    }

    fn push(&mut self, key: Option<Value>, value: Value) {
        self.items.push(Item { key, value });
    }

    fn enter(&mut self, node: Object<'_>) -> Result<()> {
        if self.seen.insert(node.address) {
            Ok(())
        } else {
            bail!("the collection's nodes form a loop at {}", node.address)
        }
    }

    fn entry(&mut self, node: Object<'_>) -> Result<()> {
        let key = node.get(if node.has("key") { "key" } else { "referent" })?;
        self.push(Some(key), node.get(if node.has("val") { "val" } else { "value" })?);
        Ok(())
    }

    fn chain<'a>(
        &mut self,
        first: Option<Object<'a>>,
        link: &str,
        mut take: impl FnMut(&mut Self, Object<'a>) -> Result<bool>,
    ) -> Result<()> {
        let mut next = first;
        while let Some(node) = next.filter(|_| !self.is_full()) {
            self.enter(node)?;
            // A queue's node that was removed points at itself.
            next = if take(self, node)? {
                node.child(link)?.filter(|next| next.address != node.address)
            } else {
                None
            };
        }
        Ok(())
    }

    fn bucket(&mut self, table: Object<'_>, index: u32) -> Result<()> {
        let Some(head) = table.child_at(index)? else {
            return Ok(());
        };
        if head.has("nextTable") {
            // A ConcurrentHashMap that is growing has split this bucket in two.
            let next = head.child("nextTable")?.unwrap_or(table);
            let half = table.length()?.unwrap_or(0);
            if next.length()? != half.checked_mul(2) {
                bail!("the map's table at {} is damaged", next.address);
            }
            self.bucket(next, index)?;
            return self.bucket(next, index + half);
        }
        if head.has("table") {
            // On JDK 7 a ConcurrentHashMap is an array of smaller maps.
            self.enter(head)?;
            return self.buckets(head.child("table")?);
        }
        let first = if head.has("first") { head.child("first")? } else { Some(head) };
        self.chain(first, "next", |this, node| {
            let is_placeholder = node.has("val") && node.get("val")?.reference().is_none();
            if !is_placeholder {
                this.entry(node)?;
            }
            Ok(true)
        })
    }

    fn buckets(&mut self, table: Option<Object<'_>>) -> Result<()> {
        let Some(table) = table else { return Ok(()) };
        for index in 0..table.length()?.unwrap_or(0) {
            if self.is_full() {
                break;
            }
            self.bucket(table, index)?;
        }
        Ok(())
    }

    fn tree(&mut self, root: Option<Object<'_>>) -> Result<()> {
        let mut path = Vec::new();
        let mut next = root;
        while !self.is_full() {
            while let Some(node) = next {
                self.enter(node)?;
                path.push(node);
                next = node.child("left")?;
            }
            let Some(node) = path.pop() else { break };
            self.entry(node)?;
            next = node.child("right")?;
        }
        Ok(())
    }
}

impl<'a> Collection<'a> {
    pub fn is_map(self) -> bool {
        use Storage::*;
        let has_keys = matches!(self.storage, Pairs(_) | Ordered | Buckets | Tree | SkipList | Entry(..))
            || self.holder.has("keyUniverse");
        has_keys && self.view == View::Whole
    }

    /// Whether the object at `address` holds the contents itself, and is no wrapper or view.
    pub fn is_at(self, address: Addr) -> bool {
        self.holder.address == address && !matches!(self.storage, Storage::Nothing | Storage::Slice(_))
    }

    /// The array that it grows as it needs.
    pub fn table(self) -> Result<Option<Object<'a>>> {
        match self.storage {
            Storage::Array(field, Some(_)) | Storage::Slots(field, Some(_)) => self.holder.child(field),
            Storage::Buckets | Storage::Ordered => self.holder.descendant(&["table"]),
            _ => Ok(None),
        }
    }

    fn add_by_ordinal(self, all: &mut Gatherer) -> Result<()> {
        let holder = self.holder;
        let universe = holder.descendant(&["keyUniverse"])?.or(holder.descendant(&["universe"])?);
        let values = holder.descendant(&["vals"])?;
        for (ordinal, constant) in
            (0..).zip(universe.map(Object::element_objects).transpose()?.unwrap_or_default())
        {
            let constant = Value::Reference(constant.address);
            if let Some(values) = values {
                // A null value is stored as an object of a class of the map's own.
                match values.child_at(ordinal)? {
                    Some(mask) if mask.class.is("java/util/EnumMap$1") => {
                        all.push(Some(constant), Value::Reference(Addr::NULL))
                    }
                    Some(value) => all.push(Some(constant), Value::Reference(value.address)),
                    None => {}
                }
                continue;
            }
            let word = match holder.child("elements")? {
                Some(words) => words.element(ordinal / u64::BITS)?,
                None => holder.get("elements")?,
            };
            if word.integer().unwrap_or(0) >> (ordinal % u64::BITS) & 1 != 0 {
                all.push(None, constant);
            }
        }
        Ok(())
    }
    pub fn shares_storage_with(self, other: Self) -> bool {
        self.holder.address == other.holder.address
    }

    /// How many items it has. Most collections keep a count; the others are counted.
    pub fn size(self) -> Result<u64> {
        let holder = self.holder;
        if let Some(field) = ["size", "count", "elementCount"].into_iter().find(|&field| holder.has(field)) {
            let count = match holder.child(field)? {
                Some(atomic) => atomic.integer("value")?,
                None => holder.integer(field)?,
            };
            return Ok(count as u64);
        }
        if holder.has("n") {
            return Ok(holder.integer("n")? as u64);
        }
        if holder.has("baseCount") {
            let mut count = holder.integer("baseCount")?;
            if let Some(cells) = holder.child("counterCells")? {
                for index in 0..cells.length()?.unwrap_or(0) {
                    if let Some(cell) = cells.child_at(index)? {
                        count = count.wrapping_add(cell.integer("value")?);
                    }
                }
            }
            return Ok(count.max(0) as u64);
        }
        Ok(self.items(usize::MAX)?.len() as u64)
    }

    /// Its first `limit` items, in its own order.
    pub fn items(self, limit: usize) -> Result<Vec<Item>> {
        let holder = self.holder;
        let mut all = Gatherer { items: Vec::new(), limit, seen: FxHashSet::default() };
        let array = |field| -> Result<_> {
            let array = holder
                .child(field)?
                .ok_or_else(|| failure!("the collection at {} is being made", holder.address))?;
            Ok((array, array.length()?.unwrap_or(0)))
        };
        match self.storage {
            Storage::Array(field, count) => {
                let (array, length) = array(field)?;
                let count = match count {
                    Some(field) => holder.integer(field)?,
                    None => length.into(),
                };
                for index in (0..length.min(count as u32)).take(limit) {
                    all.push(None, array.element(index)?);
                }
            }
            Storage::Slots(field, first) => {
                let (array, length) = array(field)?;
                let first = match first {
                    Some(field) => (holder.integer(field)? as u32).min(length),
                    None => 0,
                };
                for index in (first..length).chain(0..first) {
                    let element = array.element(index)?;
                    if element.reference().is_some() && !all.is_full() {
                        all.push(None, element);
                    }
                }
            }
            Storage::Pairs(field) => {
                let (array, length) = array(field)?;
                for index in (1..length).step_by(2) {
                    let key = array.element(index - 1)?;
                    if key.reference().is_some() && !all.is_full() {
                        all.push(Some(key), array.element(index)?);
                    }
                }
            }
            Storage::Chain { first, keeps_nulls } => {
                all.chain(holder.child(first)?, "next", |all, node| {
                    let item = node.get("item")?;
                    // A transfer queue also has nodes for the threads that wait, and for those that were served.
                    let is_data = !node.has("isData") || node.integer("isData")? != 0;
                    if keeps_nulls || (is_data && item.reference().is_some_and(|item| item != node.address)) {
                        all.push(None, item);
                    }
                    Ok(true)
                })?
            }
            Storage::Ordered => {
                // On JDK 7 the chain is a ring through an empty entry.
                let ring = if holder.has("header") { holder.child("header")? } else { None };
                let first = match ring {
                    Some(header) => header.child("after")?,
                    None => holder.child("head")?,
                };
                let is_end = |node: Object<'_>| ring.is_some_and(|header| header.address == node.address);
                all.chain(first, "after", |all, node| {
                    if is_end(node) { Ok(false) } else { all.entry(node).map(|()| true) }
                })?;
            }
            Storage::Buckets => {
                all.buckets(holder.child(if holder.has("table") { "table" } else { "segments" })?)?
            }
            Storage::Tree => all.tree(holder.child("root")?)?,
            Storage::Fields(first, second) => {
                all.push(None, holder.get(first)?);
                // From JDK 15 a missing second element is this object, and not null.
                let empty = match holder.objects().jdk_class("java.util.ImmutableCollections") {
                    Some(class) if class.find_field("EMPTY", true)?.is_some() => {
                        class.static_value("EMPTY")?
                    }
                    _ => Value::Reference(Addr::NULL),
                };
                if holder.has(second) && ![empty, Value::Reference(Addr::NULL)].contains(&holder.get(second)?)
                {
                    all.push(None, holder.get(second)?);
                }
            }
            Storage::Entry(key, value) => all.push(Some(holder.get(key)?), holder.get(value)?),
            Storage::SkipList => {
                all.chain(holder.descendant(&["head", "node", "next"])?, "next", |all, node| {
                    // A marker has no key, and an entry that was removed has no value.
                    if node.get("key")?.reference().is_some()
                        && node.get(if node.has("val") { "val" } else { "value" })?.reference().is_some()
                    {
                        all.entry(node)?;
                    }
                    Ok(true)
                })?
            }
            Storage::Ordinals => self.add_by_ordinal(&mut all)?,
            Storage::Copies => {
                for _ in (0..holder.integer("n")?).take(limit) {
                    all.push(None, holder.get("element")?);
                }
            }
            Storage::Slice(field) => {
                let Some(elements) = holder.descendant(&[field, "elementData"])? else {
                    return Ok(Vec::new());
                };
                let first = holder.integer("offset")?;
                for index in (first..first + holder.integer("size")?).take(limit) {
                    all.push(None, elements.element(index as u32)?);
                }
            }
            Storage::Delegate(_) | Storage::Keys(_) | Storage::Values(_) | Storage::Nothing => {}
        }
        let item = |item: Item| match self.view {
            View::Whole => item,
            View::Keys => Item { key: None, value: item.key.unwrap_or(item.value) },
            View::Values => Item { key: None, ..item },
        };
        Ok(all.items.into_iter().take(limit).map(item).collect())
    }
}
