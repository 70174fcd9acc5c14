//! Class loaders: which are copies of the same code, which of those are stale, and what pins each.

use crate::analysis::graph::{Dominators, Graph, Locals, Paths, THREAD_LOCAL_ENTRY};
use crate::model::{Class, Object, Objects, ThreadScope, Threads, Value};
use crate::{Addr, Harmless, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;

/// Two loaders of the same code are common. This many are a pattern.
const LEAST_COPIES: usize = 3;
/// More than a cache of generated classes holds.
const LEAST_GENERATED: usize = 200;
/// Values of Tomcat's `LifecycleState`.
const STOPPED: [&str; 4] = ["STOPPED", "DESTROYING", "DESTROYED", "FAILED"];

#[derive(Serialize)]
pub struct Loader {
    /// `None` for the bootstrap loader, as its class is.
    pub address: Option<Addr>,
    pub class: Option<Text>,
    pub name: Option<Text>,
    /// Where its classes come from.
    pub source: Option<Text>,
    pub classes: u64,
    pub metaspace: Option<u64>,
    pub metaspace_used: Option<u64>,
    pub metaspace_hidden: Option<u64>,
    pub retained: Option<u64>,
    pub reachable: bool,
    pub stale: bool,
    /// Why it is taken to be stale.
    pub evidence: Option<&'static str>,
    pub holder: Option<String>,
    /// Loaders of the same code have the same number.
    pub group: usize,

    #[serde(skip)]
    pub mirrors: Vec<Addr>,
    /// Whether a thread runs its code, and whether one has it as its context loader.
    #[serde(skip)]
    pub is_running: bool,
    #[serde(skip)]
    pub is_context: bool,
    #[serde(skip)]
    pub is_built_in: bool,
}

/// Those that have defined a class, newest first, without their holders.
pub fn list(graph: &Graph<'_>, tree: Dominators<'_>, threads: &dyn Threads) -> Result<Vec<Loader>> {
    let objects = graph.objects;
    let mut running = FxHashSet::default();
    let mut contexts = FxHashSet::default();
    for index in 0..threads.count() {
        running.extend(threads.stack(index).calls.iter().map(|call| call.method.class()));
        if let Some(thread) = threads.thread(index).object {
            contexts.extend(
                objects
                    .problems()
                    .tolerate(thread.thread_field("contextClassLoader"))
                    .flatten()
                    .and_then(Value::reference),
            );
        }
    }
    let mut places = FxHashMap::default();
    let mut defined = Vec::<(Addr, Vec<Class<'_>>)>::new();
    for class in objects.classes().filter(|class| !class.is_array()) {
        let loader = class.loader()?;
        let place = *places.entry(loader).or_insert(defined.len());
        if place == defined.len() {
            defined.push((loader, Vec::new()));
        }
        defined[place].1.push(class);
    }
    let metaspace = objects.problems().tolerate(graph.image.metaspace_by_loader()).flatten();
    let mut groups = FxHashMap::default();
    let mut loaders = Vec::new();
    for (address, classes) in defined {
        let mut loader = Loader::read(objects, tree, address, &classes)?;
        if let Some(all) = &metaspace {
            let own = all.get(&address).copied().unwrap_or_default();
            loader.metaspace = Some(own.chunks);
            loader.metaspace_used = Some(own.blocks);
            loader.metaspace_hidden = Some(own.of_hidden_classes);
        }
        loader.is_running = classes.iter().any(|class| running.contains(&class.address()));
        loader.is_context = contexts.contains(&address);
        // Without a source, as with generated classes, only the same name shows the same code.
        let first_class =
            classes.iter().filter_map(|class| class.name().guess()).min().filter(|_| loader.source.is_none());
        let count = groups.len();
        loader.group =
            *groups.entry((loader.class.clone(), loader.source.clone(), first_class)).or_insert(count);
        loaders.push(loader);
    }
    judge(objects, &mut loaders)?;
    Ok(loaders)
}

impl Loader {
    fn read(
        objects: &dyn Objects,
        tree: Dominators<'_>,
        address: Addr,
        classes: &[Class<'_>],
    ) -> Result<Self> {
        let object = objects.follow(address)?;
        let is_built_in = objects.is_built_in_loader(address)?;
        let mirrors = classes.iter().map(|class| class.mirror()).collect::<Result<Vec<_>>>()?;
        // A loader and its classes keep each other alive, so any may be the highest.
        let nodes =
            tree.highest(&mirrors.iter().chain([&address]).filter_map(|&part| tree.node(part)).collect());
        let reachable = is_built_in || tree.node(address).is_some();
        // The references in garbage may be stale.
        let (name, source) = match object {
            None => (Some("bootstrap".into()), None),
            Some(object) if reachable => (name_of(object)?, source_of(object, &mirrors)?),
            Some(object) => {
                (name_of(object).guess().flatten(), source_of(object, &mirrors).guess().flatten())
            }
        };
        Ok(Self {
            address: address.non_null(),
            class: object.map(|object| object.class.name().cloned()).transpose()?,
            name,
            source,
            classes: classes.len() as u64,
            metaspace: None,
            metaspace_used: None,
            metaspace_hidden: None,
            retained: Some(nodes.iter().map(|&node| tree.retained(node)).sum()),
            reachable,
            stale: false,
            evidence: None,
            holder: None,
            group: 0,
            mirrors,
            is_running: false,
            is_context: false,
            is_built_in,
        })
    }
}

fn name_of(loader: Object<'_>) -> Result<Option<Text>> {
    Ok(loader.as_jdk_class().text_at(&["name"])?.or(loader.text_at(&["resources", "context", "name"])?))
}

/// The code source of its first class, or else the first entry of its class path.
fn source_of(loader: Object<'_>, mirrors: &[Addr]) -> Result<Option<Text>> {
    if let Some(paths) = loader.descendant(&["ucp", "path"])?.map(Object::collection).transpose()?.flatten()
        && let Some(first) = paths.items(1)?.first().and_then(|item| item.value.reference())
    {
        return loader.objects().object(first)?.text_at(&["file"]);
    }
    code_source(loader.objects(), mirrors)
}

fn code_source(objects: &dyn Objects, mirrors: &[Addr]) -> Result<Option<Text>> {
    for &mirror in mirrors.iter().rev() {
        let Some(mirror) = objects.follow(mirror)? else { continue };
        for field in ["protectionDomain", "protection_domain"] {
            if let Some(source) = mirror.text_at(&[field, "codesource", "location", "file"])? {
                return Ok(Some(source));
            }
        }
    }
    Ok(None)
}

/// Whether the loader's own state says that it has been closed. `None` if it does not tell.
fn is_closed(loader: Object<'_>) -> Result<Option<bool>> {
    if let Some(state) = loader.descendant(&["state"])?.filter(|state| state.class.extends("java/lang/Enum"))
    {
        return Ok(Some(STOPPED.contains(&state.name()?.as_str())));
    }
    let path = loader.descendant(&["ucp"])?.filter(|path| path.has("closed"));
    Ok(path.map(|path| path.integer("closed")).transpose()?.filter(|&closed| closed != 0).map(|_| true))
}

fn judge(objects: &dyn Objects, loaders: &mut [Loader]) -> Result<()> {
    let mut groups = FxHashMap::<usize, Vec<usize>>::default();
    for (index, loader) in
        loaders.iter().enumerate().filter(|(_, loader)| loader.reachable && !loader.is_built_in)
    {
        groups.entry(loader.group).or_default().push(index);
    }
    for copies in groups.into_values() {
        // The newest is the one in use, unless all are kept alike by threads that do not run them.
        let are_all_contexts =
            copies.iter().all(|&index| loaders[index].is_context && !loaders[index].is_running);
        for (age, &index) in copies.iter().enumerate() {
            let loader = &mut loaders[index];
            let object = objects.object(loader.address.unwrap_or_default())?;

            // A compiler such as Janino gives what it generates its own source, though the code differs.
            let is_generated =
                loader.source.is_some() && loader.source == code_source(objects, &[object.class.mirror()?])?;
            let least = if is_generated && !are_all_contexts { LEAST_GENERATED } else { LEAST_COPIES };
            loader.evidence = match is_closed(object)? {
                Some(true) if copies.len() > 1 || !loader.is_running => Some("it has been closed"),
                None if copies.len() >= least && !loader.is_running && (age > 0 || are_all_contexts) => {
                    Some("other loaders have the same code, and no thread runs this one's")
                }
                _ => None,
            };
            loader.stale = loader.evidence.is_some();
        }
    }
    Ok(())
}

/// What keeps a loader alive, by the names that such leaks go by. `None` for garbage.
pub fn pin(paths: &mut Paths<'_>, loader: Addr) -> Result<Option<String>> {
    /// The link that pins is among the last of a path.
    const NEAREST: usize = 64;
    let path = paths.upward(loader).take(NEAREST).collect::<Result<Vec<_>>>()?;
    let held = paths.held(loader)?;
    for pair in path.windows(2) {
        let [below, above] = [pair[0], pair[1]];
        let thread = || {
            path.iter().find(|it| it.class.extends("java/lang/Thread")).map(|it| it.thread_name()).transpose()
        };
        if above.class.is(THREAD_LOCAL_ENTRY) {
            return paths.thread_local(above).map(Some);
        }
        if below.class.extends("java/util/TimerTask") && above.class.is_array() {
            let timer = thread()?.map(|name| format!(" of thread {name}")).unwrap_or_default();
            return Ok(Some(format!("Timer task {}{timer}", below.class.name()?)));
        }
        if above.class.is("java/sql/DriverInfo") {
            return Ok(Some(format!("JDBC driver {} in DriverManager", below.class.name()?)));
        }
        if above.class.extends("java/lang/Thread") {
            let kind = if above.class.is("java/util/TimerThread") { "Timer thread" } else { "thread" };
            let part = match above.thread_field("contextClassLoader")?.and_then(Value::reference) {
                Some(context) if context == below.address => "context class loader of ",
                _ if below.class.is("java/security/AccessControlContext") => {
                    "inherited AccessControlContext of "
                }
                _ => "",
            };
            return Ok(Some(format!("{part}{kind} {}", above.thread_name()?)));
        }
        if held == Some(below.address) {
            break;
        }
    }
    Ok(paths.holder(loader)?.map(str::to_owned))
}

/// The loaders, each with its holder, by group and with the costliest group first.
pub fn with_holders(graph: &Graph<'_>) -> Result<Vec<Loader>> {
    let threads = graph.image.threads(ThreadScope::Mounted, graph.progress)?;
    let mut all = list(graph, graph.dominators(Locals::Fallback)?, &*threads)?;
    let is_pinned = |loader: &Loader| loader.reachable && !loader.is_built_in;
    let goals: Vec<_> =
        all.iter().filter(|loader| is_pinned(loader)).filter_map(|loader| loader.address).collect();
    let mut room = Vec::new();
    let mut paths = graph.paths_to(Locals::Fallback, &goals, &mut room)?;
    for loader in all.iter_mut().filter(|loader| is_pinned(loader)) {
        loader.holder = pin(&mut paths, loader.address.unwrap_or_default())?;
    }
    let mut costs = FxHashMap::<usize, (bool, u64)>::default();
    for loader in &all {
        let (has_stale, bytes) = costs.entry(loader.group).or_default();
        *has_stale |= loader.stale;
        *bytes += loader.metaspace.or(loader.retained).unwrap_or(0);
    }
    all.sort_by_key(|loader| (Reverse(costs[&loader.group]), loader.group, !loader.stale, !loader.reachable));
    Ok(all)
}
