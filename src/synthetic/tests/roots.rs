//! What is a GC root, and what only looks like one.

use super::{ALL_RELEASES, app, census_of, is_reachable, text, usual_app};
use crate::synthetic::image::{Call, Headers, Storage};

#[test]
fn each_kind_of_root_holds_its_object_and_is_named() {
    for release in ALL_RELEASES {
        let mut jvm = app(release, Headers::Compressed);
        let thread = jvm.thread("main");
        let [in_static, global, vm_global, argument, local, locked, jni_local, exception, vm_local] =
            [(); 9].map(|()| jvm.leaf());
        jvm.set_static("app/Main", "ROOT", in_static);
        jvm.handle(Storage::JniGlobal, global);
        jvm.handle(Storage::VmGlobal, vm_global);
        let calls = [
            Call::new("app/Main.outer", 10).local("kept Lapp/Node;", local).locking(locked),
            Call::new("app/Main.inner", 20).argument("given Lapp/Node;", argument),
        ];
        jvm.run(&thread, &calls);
        jvm.push_local_frame(thread.address, &[jni_local]);
        jvm.set_vm_handles(thread.address, &[vm_local]);
        jvm.put(thread.address, "Thread::_pending_exception", exception);

        let core = jvm.core();
        for (object, name) in [
            (in_static, "static Main.ROOT"),
            (global, "JNI global reference"),
            (vm_global, "vm global"),
            (argument, "`given` in Main.inner, thread main"),
            (local, "`kept` in Main.outer, thread main"),
            (locked, "monitor held in Main.outer, thread main"),
            (jni_local, "JNI local reference, thread main"),
            (exception, "for thread main"),
            (vm_local, "for thread main"),
            (thread.object, "thread main"),
        ] {
            let path = core.rows(&format!("path {object:#x}"));
            let is_named = |via: &str| via.to_lowercase().contains(&name.to_lowercase());
            assert!(path.len() == 1 && is_named(text(&path[0]["via"])), "{release:?}, {name}: {path:?}");
        }
    }
}

#[test]
fn weak_and_stale_slots_hold_nothing() {
    for release in ALL_RELEASES {
        let mut jvm = app(release, Headers::Plain);
        let thread = jvm.thread("main");
        let [jni_weak, vm_weak, released, out_of_scope] = [(); 4].map(|()| jvm.leaf());
        jvm.handle(Storage::JniWeak, jni_weak);
        jvm.handle(Storage::VmWeak, vm_weak);
        let slot = jvm.handle(Storage::JniGlobal, released);
        jvm.release_handle(Storage::JniGlobal, slot);
        let [in_int, in_long] = [(); 2].map(|()| jvm.leaf());
        jvm.run(&thread, &[Call::new("app/Main.run", 10).local("count I", in_int).stale_slot(out_of_scope)]);
        let longs = jvm.array_of("[J", &[in_long]);
        jvm.set_static("app/Main", "ROOT", longs);
        let interned = jvm.intern("only interned");

        let core = jvm.core();
        assert!(is_reachable(&core, longs));
        let objects = [jni_weak, vm_weak, released, out_of_scope, in_int, in_long, interned];
        assert_eq!(objects.map(|object| is_reachable(&core, object)), [false; 7], "{release:?}");
    }
}

#[test]
fn handles_are_found_in_every_block_and_frame() {
    let mut jvm = usual_app();
    let thread = jvm.thread("main");
    let nodes = [(); 300].map(|()| jvm.leaf());
    for &node in &nodes[..150] {
        jvm.handle(Storage::JniGlobal, node);
    }
    for frame in [150..214, 214..250, 250..299] {
        jvm.push_local_frame(thread.address, &nodes[frame]);
    }
    assert_eq!(census_of(&jvm.core().rows("histo --live"))["app.Node"].instances, 299);
}

#[test]
fn a_plugins_statics_live_only_as_long_as_its_loader() {
    let mut jvm = usual_app();
    jvm.subclass("app/Loader", "java/lang/ClassLoader", &[]);
    let loader = jvm.object("app/Loader", &[]);
    jvm.use_loader(loader);
    jvm.class("plugin/Cache", &["static ALL Ljava/lang/Object;"]);
    jvm.class("plugin/Task", &[]);
    let cached = jvm.leaf();
    jvm.set_static("plugin/Cache", "ALL", cached);
    let task = jvm.object("plugin/Task", &[]);
    for (root, is_held) in [(0, false), (loader, true), (task, true), (jvm.mirror("plugin/Task"), true)] {
        jvm.set_static("app/Main", "ROOT", root);
        assert_eq!(is_reachable(&jvm.core(), cached), is_held, "{root:#x}");
    }
}

#[test]
fn the_storages_must_hold_the_handle_of_each_thread() {
    let mut jvm = usual_app();
    let thread = jvm.thread("main");
    jvm.release_handle(Storage::VmGlobal, jvm.get(thread.address, "JavaThread::_threadObj"));
    jvm.core().rows_despite("histo --live", 3, "they lack those of 1 threads");
}
