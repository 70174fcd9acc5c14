//! Where each of the JDK's collections keeps its contents.

/// How a class keeps its contents.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    /// In another collection, which this field holds.
    Delegate(&'static str),
    /// As the keys of the map that this field holds.
    Keys(&'static str),
    /// As the values of that map.
    Values(&'static str),
    /// As a part of the list that this field holds.
    Slice(&'static str),
    /// At the start of an array; the field that counts them, unless the array is full.
    Array(&'static str, Option<&'static str>),
    /// In the non-null slots of an array, going round from the index in a field, if there is one.
    Slots(&'static str, Option<&'static str>),
    /// In an array of keys and values by turns.
    Pairs(&'static str),
    /// In a chain of nodes, some of which may be empty.
    Chain {
        first: &'static str,
        keeps_nulls: bool,
    },
    /// In entries that are chained in order of insertion.
    Ordered,
    Buckets,
    Tree,
    SkipList,
    /// By the ordinal of an enum, as values in an array or as bits.
    Ordinals,
    /// One element, this many times.
    Copies,
    Nothing,
    /// In one or two fields.
    Fields(&'static str, &'static str),
    Entry(&'static str, &'static str),
}

/// Names after `java.util.`. A subclass is read as the nearest class here, with the first storage that fits
/// it.
#[rustfmt::skip]
pub(super) const KNOWN: &[(&str, Storage)] = {
    use Storage::*;
    &[
        ("concurrent.PriorityBlockingQueue", Array("queue", Some("size"))),
        ("concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue", Array("queue", Some("size"))),
        ("concurrent.DelayQueue", Delegate("q")),
        ("concurrent.ConcurrentLinkedDeque", Chain { first: "head", keeps_nulls: false }),
        ("concurrent.LinkedTransferQueue", Chain { first: "head", keeps_nulls: false }),
        ("concurrent.SynchronousQueue", Nothing),
        ("concurrent.ConcurrentSkipListMap", SkipList),
        ("concurrent.ConcurrentSkipListSet", Keys("m")),
        ("concurrent.ConcurrentHashMap$ValuesView", Values("map")),
        ("EnumMap", Ordinals),
        ("RegularEnumSet", Ordinals),
        ("JumboEnumSet", Ordinals),
        ("ArrayList$SubList", Slice("root")),
        ("HashMap$KeySet", Keys("this$0")),
        ("HashMap$Values", Values("this$0")),
        ("LinkedHashMap$LinkedKeySet", Keys("this$0")),
        ("LinkedHashMap$LinkedValues", Values("this$0")),
        ("TreeMap$Values", Values("this$0")),
        ("TreeMap$KeySet", Keys("m")),
        ("concurrent.ConcurrentSkipListMap$KeySet", Keys("m")),
        ("concurrent.ConcurrentSkipListMap$Values", Values("m")),
        ("EnumMap$KeySet", Keys("this$0")),
        ("EnumMap$Values", Values("this$0")),
        ("IdentityHashMap$KeySet", Keys("this$0")),
        ("IdentityHashMap$Values", Values("this$0")),
        ("WeakHashMap$KeySet", Keys("this$0")),
        ("WeakHashMap$Values", Values("this$0")),
        ("Hashtable$KeySet", Keys("this$0")),
        ("Hashtable$ValueCollection", Values("this$0")),
        ("Collections$CheckedCollection", Delegate("c")),
        ("Collections$CheckedMap", Delegate("m")),
        ("Collections$AsLIFOQueue", Delegate("q")),
        ("Collections$SingletonList", Fields("element", "")),
        ("Collections$SingletonSet", Fields("element", "")),
        ("Collections$CopiesList", Copies),
        ("Collections$EmptyList", Nothing),
        ("Collections$EmptySet", Nothing),
        ("Collections$EmptyMap", Nothing),
        ("ArrayList", Array("elementData", Some("size"))),
        ("Vector", Array("elementData", Some("elementCount"))),
        ("PriorityQueue", Array("queue", Some("size"))),
        ("Arrays$ArrayList", Array("a", None)),
        ("concurrent.CopyOnWriteArrayList", Array("array", None)),
        ("concurrent.CopyOnWriteArraySet", Delegate("al")),
        ("ArrayDeque", Slots("elements", Some("head"))),
        ("concurrent.ArrayBlockingQueue", Slots("items", Some("takeIndex"))),
        ("LinkedList", Chain { first: "first", keeps_nulls: true }),
        ("concurrent.LinkedBlockingDeque", Chain { first: "first", keeps_nulls: false }),
        ("concurrent.LinkedBlockingQueue", Chain { first: "head", keeps_nulls: false }),
        ("concurrent.ConcurrentLinkedQueue", Chain { first: "head", keeps_nulls: false }),
        ("LinkedHashMap", Ordered),
        ("HashMap", Buckets),
        ("Properties", Delegate("map")),
        ("Hashtable", Buckets),
        ("WeakHashMap", Buckets),
        ("concurrent.ConcurrentHashMap", Buckets),
        ("IdentityHashMap", Pairs("table")),
        ("TreeMap", Tree),
        ("HashSet", Keys("map")),
        ("TreeSet", Keys("m")),
        ("Collections$SetFromMap", Keys("m")),
        ("concurrent.ConcurrentHashMap$KeySetView", Keys("map")),
        ("Collections$UnmodifiableCollection", Delegate("c")),
        ("Collections$SynchronizedCollection", Delegate("c")),
        ("Collections$UnmodifiableMap", Delegate("m")),
        ("Collections$SynchronizedMap", Delegate("m")),
        ("Collections$SingletonMap", Entry("k", "v")),
        ("ImmutableCollections$List12", Fields("e0", "e1")),
        ("ImmutableCollections$Set12", Fields("e0", "e1")),
        // JDK 9 and 10 have a class for each size.
        ("ImmutableCollections$List1", Fields("e0", "e1")),
        ("ImmutableCollections$List2", Fields("e0", "e1")),
        ("ImmutableCollections$Set1", Fields("e0", "e1")),
        ("ImmutableCollections$Set2", Fields("e0", "e1")),
        ("ImmutableCollections$ListN", Array("elements", None)),
        ("ImmutableCollections$SetN", Slots("elements", None)),
        ("ImmutableCollections$Map1", Entry("k0", "v0")),
        ("ImmutableCollections$MapN", Pairs("table")),
    ]
};
