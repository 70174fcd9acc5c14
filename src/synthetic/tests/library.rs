//! The library's API, through its public names alone.

use super::shop::Shop;
use crate::layout::{Lock, MarkFormat};
use crate::synthetic::image::{Headers, Release};
use crate::synthetic::run::Core;
use crate::{Addr, Checked, Dump, Error, ProblemKind, Result, Status, Value};

fn shop() -> Shop {
    Shop::new(Release::Jdk25, Headers::Compressed)
}

fn open(core: &Core) -> Dump {
    Dump::open(core.path("core"), None).unwrap()
}

#[track_caller]
fn exact<T>(answer: Result<Checked<T>>) -> T {
    answer.unwrap().exact().unwrap()
}

#[test]
fn the_objects_of_a_class_give_their_fields() {
    let shop = shop();
    let core = shop.jvm.core();
    let dump = open(&core);
    let mut ids: Vec<_> =
        exact(dump.instances("shop.Order")).iter().map(|order| order.integer("id").unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (0..12).chain([99]).collect::<Vec<_>>());

    let order = exact(dump.object(Addr(shop.order)));
    assert_eq!(order.get("isPaid").unwrap(), Value::Boolean(true));
    assert_eq!(order.child("item").unwrap().unwrap().text().unwrap().as_str(), "milk");
    assert_eq!(order.child("receipt").unwrap().unwrap().length().unwrap(), Some(100_000));
    assert!(order.get("price").is_err());

    let classes = exact(dump.classes());
    let main = classes.iter().find(|class| class.name().unwrap().as_str() == "shop.Main").unwrap();
    assert_eq!(main.static_value("ORDERS").unwrap(), Value::Reference(Addr(shop.orders)));
}

#[test]
fn a_class_is_named_either_way_and_an_unknown_one_is_an_error() {
    let core = shop().jvm.core();
    let dump = open(&core);
    assert_eq!(exact(dump.instances("byte[]")).len() as u64, shop().jvm.census()["[B"].instances);
    assert_eq!(exact(dump.instances("[B")).len(), exact(dump.instances("byte[]")).len());
    assert!(exact(dump.instances("shop.Record")).is_empty());
    assert!(dump.instances("Order").unwrap_err().to_string().contains("no class Order"));
}

#[test]
fn the_interned_strings_are_those_of_the_command() {
    let core = shop().jvm.core();
    let strings = exact(open(&core).interned_strings());
    let texts: Vec<_> = strings.iter().map(|string| string.text.as_str()).collect();
    assert!(texts.contains(&"抹茶 🍵") && !texts.contains(&"biscuits"));
    assert_eq!(texts, super::texts(&core.rows("strings"), "value"));
}

#[test]
fn threads_have_names_states_and_calls() {
    let core = shop().jvm.core();
    let dump = open(&core);
    let threads = exact(dump.threads());
    let named = |name: &str| threads.iter().find(|thread| thread.name.as_str() == name).unwrap();
    assert_eq!(named("seller").status, Status::Blocked);
    let porter = named("porter").object.unwrap();
    assert_eq!(porter.child("name").unwrap().unwrap().text().unwrap().as_str(), "porter");
    let calls = &named("main").calls;
    assert_eq!(calls.iter().map(|call| call.class.as_str()).collect::<Vec<_>>(), ["shop.Till", "shop.Main"]);
    assert_eq!(calls[0].place, "shop.Till.sell(Till.java:340)");
}

#[test]
fn a_header_decodes_with_or_without_its_jvm() {
    let shop = shop();
    let core = shop.jvm.core();
    let dump = open(&core);
    let till = exact(dump.header(Addr(shop.till))).mark;
    assert_eq!((till.lock, till.hash, till.age), (Lock::FastLocked, Some(0x1b6d_3586), Some(3)));
    assert_eq!(MarkFormat::of_jdk(dump.jdk(), 64, false).unwrap().decode(till.word), till);

    let stock = exact(dump.header(Addr(shop.stock)));
    assert_eq!((stock.mark.lock, stock.mark.age), (Lock::Inflated, None));
    assert_eq!(stock.original.unwrap().age, Some(0));
}

#[test]
fn damage_comes_with_each_answer_that_it_spoils_and_with_no_other() {
    let mut shop = shop();
    shop.jvm.memory.write_bytes(shop.garbage, &vec![b'A'; shop.jvm.header_size() as usize]);
    let core = shop.jvm.core();
    let dump = open(&core);
    let Err(Error::Incomplete(problems)) = dump.instances("shop.Order").unwrap().exact() else {
        panic!("the damage was not noticed");
    };
    assert_eq!(problems.iter().map(|problem| problem.kind()).collect::<Vec<_>>(), [ProblemKind::Damage]);

    let mut again = Vec::new();
    let orders = dump.instances("shop.Order").unwrap().despite(|problem| again.push(problem));
    assert_eq!((orders.len(), &again), (12, &problems));
    assert_eq!(dump.histogram().unwrap().problems, [problems[0].to_string()]);
    assert!(dump.interned_strings().unwrap().exact().is_ok());
}

#[test]
fn no_answer_from_a_truncated_core_is_exact() {
    let bytes = shop().jvm.dump();
    let core = Core::new(&bytes[..bytes.len() - 1]);
    let mut kinds = Vec::new();
    open(&core).classes().unwrap().despite(|problem| kinds.push(problem.kind()));
    assert_eq!(kinds[0], ProblemKind::Absent);
}
