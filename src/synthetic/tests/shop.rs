//! A small program with some of everything: a leak, a deadlock, garbage and awkward text.

use crate::synthetic::image::{Area, Call, Headers, Jvm, Release, Storage, Thread};

pub struct Shop {
    pub jvm: Jvm,
    pub main: Thread,
    /// The list that leaks, and one of the orders in it.
    pub orders: u64,
    pub order: u64,
    /// Fast-locked, and with a hash.
    pub till: u64,
    /// Inflated, and part of the deadlock.
    pub stock: u64,
    pub garbage: u64,
}

impl Shop {
    pub fn new(release: Release, headers: Headers) -> Self {
        let mut jvm = Jvm::new(release, headers);
        define_classes(&mut jvm);
        jvm.set_properties(&[("java.version", "25.0.1"), ("user.name", "clerk"), ("line.separator", "\n")]);
        let name = jvm.intern("The Corner Shop");
        jvm.set_static("shop/Main", "NAME", name);
        for text in ["", "crème brûlée", "抹茶 🍵", "\u{1b}[31mred"] {
            jvm.intern(text);
        }
        let main = jvm.thread("main");
        let all_orders: Vec<_> = (0..12).map(|number| order(&mut jvm, number)).collect();
        let orders = jvm.list(&all_orders);
        jvm.set_static("shop/Main", "ORDERS", orders);
        let tea = jvm.string("tea");
        let price = jvm.object("java/lang/Integer", &[("value", 250)]);
        let prices = jvm.map(&[(tea, price), (name, 0)]);
        jvm.set_static("shop/Main", "PRICES", prices);

        jvm.space = Area::From;
        let till =
            jvm.object("shop/Till", &[("cash", 99.5f64.to_bits()), ("isOpen", 1), ("row", 'B'.into())]);
        jvm.set_in_mark(till, "age", 3);
        jvm.set_in_mark(till, "hash", 0x1b6d_3586);
        jvm.handle(Storage::JniGlobal, till);
        let basket = jvm.in_tlab(main.address, |jvm| jvm.array_of("[I", &[3, 1, 4]));
        jvm.space = Area::Eden;
        let garbage = order(&mut jvm, 99);
        let last = jvm.object("java/lang/ref/WeakReference", &[("referent", garbage)]);
        jvm.set_static("shop/Main", "LAST", last);

        let calls = [
            Call::new("shop/Main.main", 12).argument("name Ljava/lang/String;", name),
            Call::new("shop/Till.sell", 340).argument("count I", 3).local("basket [I", basket).locking(till),
        ];
        jvm.run(&main, &calls);
        let stock = start_workers(&mut jvm);
        Self { jvm, main, orders, order: all_orders[5], till, stock, garbage }
    }
}

fn define_classes(jvm: &mut Jvm) {
    let statics = [
        "static constant NAME Ljava/lang/String;",
        "static generic ORDERS Ljava/util/List;",
        "static PRICES Ljava/util/Map;",
        "static LAST Ljava/lang/ref/Reference;",
    ];
    jvm.class("shop/Main", &statics);
    jvm.class("shop/Record", &["id J"]);
    jvm.subclass("shop/Order", "shop/Record", &["isPaid Z", "item Ljava/lang/String;", "receipt [B"]);
    jvm.class("shop/Till", &["isOpen Z", "cash D", "row C", "static COUNT I"]);
    jvm.class("shop/Stock", &[]);
}

fn order(jvm: &mut Jvm, id: u64) -> u64 {
    let item = jvm.string(["tea", "biscuits", "milk"][id as usize % 3]);
    let receipt = jvm.array("[B", 100_000);
    jvm.object("shop/Order", &[("id", id), ("isPaid", id % 2), ("item", item), ("receipt", receipt)])
}

/// Two that are deadlocked over a monitor and a `ReentrantLock`, and one that waits. Gives the first lock.
fn start_workers(jvm: &mut Jvm) -> u64 {
    let buyer = jvm.thread("buyer");
    let seller = jvm.thread("seller");
    let stock = jvm.object("shop/Stock", &[]);
    let ledger = jvm.reentrant_lock(seller.object);
    jvm.run(
        &buyer,
        &[Call::new("shop/Stock.buy", 21).local("ledger Ljava/lang/Object;", ledger).locking(stock)],
    );
    jvm.park(&buyer, ledger);
    jvm.run(&seller, &[Call::new("shop/Stock.sell", 35)]);
    jvm.block(&seller, stock);

    let porter = jvm.thread("porter");
    let bell = jvm.object("java/lang/Object", &[]);
    jvm.set(porter.object, "daemon", 1);
    jvm.run(&porter, &[Call::new("shop/Stock.await", 50).locking(bell)]);
    jvm.wait(&porter, bell);
    stock
}
