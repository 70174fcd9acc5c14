//! Questions to the heap, against what the program knows.

use crate::harness::{Jvm, Row, Setup, Suite, Target, assert_has, only};
use serde_json::{Value, json};

pub fn add(suite: &mut Suite) {
    suite.on_most("7-28 -XX:+UseSerialGC -Xmn64m", "queries::are_answered", |setup| {
        assert_answers(&Jvm::start(setup, "Tenants").snapshot());
    });
    suite.on_most("21-28", "queries::of_modern_values", of_modern_values);
    suite.on(
        "25-28 -XX:+UseSerialGC -Xshare:off",
        "queries::predict_compact_headers",
        predict_compact_headers,
    );
    suite.on("21", "queries::in_the_shell", in_the_shell);
}

pub fn assert_answers(target: &Target) {
    cookbook(target);
    sql(target);
    values(target);
    sets(target);
}

/// Each query in the documentation, with its first row.
fn cookbook(target: &Target) {
    let page = include_str!("../../docs/queries.md").split("## Other tools").next().unwrap();
    let queries: Vec<_> =
        page.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let answers = [
        json!({"tenant": "acme", "sessions": 1500}),
        json!({"stale": 1500}),
        json!({"class": "Tenants$Session", "objects": 3000}),
        json!({"key": "s0", "visits": 4000}),
        json!({"thread": "exec-1", "url": "/checkout"}),
        json!({"class": "Tenants", "method": "serve", "threads": 1}),
        json!({"entries": 3000, "holder": "static Tenants.CACHE"}),
        json!({"class": "Tenants$Session", "via": "quota", "referrers": 3000}),
        json!({"currency": "EUR", "copies": 3020}),
        json!({"name": "Tenants$AdminSession"}),
    ];
    assert_eq!(queries.len(), answers.len());
    for (query, answer) in queries.into_iter().zip(answers) {
        assert_eq!(target.rows(&["sql", query])[0], answer, "{query}");
    }
}

fn sql(target: &Target) {
    let first = target.row(&[
        "sql",
        r#"SELECT s.seen, plan, s."tenant.name" AS t FROM "Tenants$Session" s ORDER BY seen LIMIT 1"#,
    ]);
    assert_eq!(first, json!({"seen": 1234567890123457289u64, "plan": "TEAM", "t": "acme"}));
    let joined =
        r#"SELECT count(*) n FROM "Session" s JOIN "Tenant" t ON s.tenant = t.this WHERE t.name = 'globex'"#;
    assert_eq!(target.row(&["sql", joined])["n"], 750);
    for (query, status, part) in [
        (r#"SELECT * FROM "Tenants$Sesion""#, 1, "the nearest: Tenants$Session"),
        (r#"SELECT "tenant.nmae" FROM "Tenants$Session""#, 1, "the nearest: name"),
        (r#"SELECT "tenent" FROM "Tenants$Session""#, 1, "the nearest: tenant"),
        ("ATTACH 'made.db' AS other", 2, "SQL"),
        ("VACUUM INTO 'made.db'", 2, "only reads"),
        ("SELECT load_extension('x')", 2, "not authorized"),
    ] {
        assert_has(&target.run(&["sql", query]).error(status), part);
    }
}

fn values(target: &Target) {
    let all = target.row(&["print", "Tenants.VALUES", "--depth", "4"])["value"].clone();
    for name in
        ["ConcurrentSkipListSet", "ConcurrentLinkedDeque", "LinkedTransferQueue", "PriorityBlockingQueue"]
    {
        assert_eq!(all[name], json!([1, 2, 3]), "{name}");
    }
    let known = json!({
        "skip list": {"a.b": 1}, "enum map": {"PRO": "yes"}, "enum set": ["FREE", "TEAM"], "long text": "x".repeat(500),
        "bytes": "GET / HTTP/1.1", "chars": "café", "buffer": "hello", "price": "-0.0125", "count": 7, "user": {"main": "ada"},
        "huge": "123456789012345678901234567890.5", "id": "123e4567-e89b-12d3-a456-426614174000", "date": "1970-01-02T00:00:00.5Z",
    });
    for (name, value) in known.as_object().unwrap() {
        assert_eq!(&all[name], value, "{name}");
    }
    assert_eq!(all.list("schedule").len(), 1);
    assert!(target.text(&["print", "Tenants.VALUES[ring]", "--depth", "200"]).lines().count() < 5);
    let paths =
        [r#"Tenants.VALUES["skip list"]["a.b"]"#, "Tenants.CACHE[s7].seen", "Tenants.ADMINS[19].currency"];
    let values: Vec<_> =
        target.rows(&[&["print"], &paths[..]].concat()).iter().map(|row| row["value"].clone()).collect();
    assert_eq!(values, [json!(1), json!(1234567890123459796u64), json!("EUR")]);
    let file = target.path("blob");
    target.text(&["print", r#"Tenants.CACHE["s7"].blob"#, "--out", file.to_str().unwrap(), "--force"]);
    assert_eq!(std::fs::read(file).unwrap(), [0; 100]);
}

fn sets(target: &Target) {
    let reachable =
        target.rows(&["objects", "Tenants$Session"]).into_iter().filter(|row| row["reachable"] == true);
    assert_eq!(reachable.count(), 3000);
    let tree = target.rows(&["path", "--class", "Tenants$AdminSession"]);
    assert_eq!(
        json!([tree[0]["via"], tree[0]["objects"], tree[0]["depth"]]),
        json!(["static Tenants.ADMINS", 20, 0])
    );
    assert!(tree.len() < 10, "{tree:?}");
    let groups = target.rows(&["retained", "--by", "class"]);
    let sessions = only(&groups, "group", "Tenants$Session");
    // The quota is shared by all sessions, and so is retained by none alone.
    let each = target.row(&["retained", "Tenants.CACHE[s7]"]).number("retained");
    assert!((400_000..401_000).contains(&(sessions.number("retained") - 3000 * each)), "{sessions} {each}");
    let referrers = &target.rows(&["refs", "Tenants.CACHE[s7].quota", "--group"])[0];
    assert!(referrers["via"] == "quota" && referrers.number("objects") >= 3000);
    let waste = target.rows(&["waste"]);
    for (kind, holder, least) in [
        ("zero-arrays", "Tenants$Session.blob", 3000),
        ("empty-collections", "Tenants$Session.tags", 3000),
        ("boxes", "Tenants$Session.visits", 3000),
        ("duplicate-strings", "Tenants$Session.currency", 2999),
    ] {
        let row = waste.iter().find(|row| row["kind"] == kind && row["holder"] == holder).unwrap();
        assert!((least..=3000).contains(&row.number("objects")), "{row}");
    }
}

fn of_modern_values(setup: &Setup) {
    let known = json!({
        "day": "2024-02-29", "note": "window", "none": null, "made": "2023-11-14T22:13:20Z",
        "starts": "2024-02-29T09:30:15+01:00[Europe/Paris]", "takes": "PT1H30M",
    });
    assert_eq!(Jvm::start(setup, "Modern").live().row(&["print", "Modern.BOOKING"])["value"], known);
}

fn predict_compact_headers(setup: &Setup) {
    let [plain, compact] = ["-", "+"]
        .map(|sign| Jvm::start(&setup.with(&[&format!("-XX:{sign}UseCompactObjectHeaders")]), "Tenants"));
    let bytes =
        |jvm: &Jvm| jvm.live().rows(&["histo", "--live"]).iter().map(|row| row.number("bytes")).sum::<u64>();
    let predicted = only(&plain.live().rows(&["waste"]), "kind", "compact-headers").number("wasted");
    let saved = bytes(&plain) - bytes(&compact);
    assert!(predicted.abs_diff(saved) * 50 < saved, "{predicted} against {saved}");
    assert!(compact.live().rows(&["waste"]).iter().all(|row: &Value| row["kind"] != "compact-headers"));
}

fn in_the_shell(setup: &Setup) {
    let core = Jvm::start(setup, "Tenants").snapshot();
    let script = "sql SELECT count(*) AS n FROM \"Session\" WHERE visits > 4000 --json\nhisto --json | grep -c Tenants > counted\n\
                  print Tenants.CACHE[\"s7\"].currency > printed\n";
    std::fs::write(core.path("script"), script).unwrap();
    let mut shell = std::process::Command::new(crate::harness::BINARY);
    shell
        .args([&core.name, "shell"])
        .current_dir(core.path(""))
        .stdin(std::fs::File::open(core.path("script")).unwrap());
    assert_eq!(crate::harness::Outcome::of(&mut shell).expect(0).stdout, "{\"n\":499}\n");
    assert!(std::fs::read_to_string(core.path("counted")).unwrap().trim().parse::<u32>().unwrap() > 4);
    assert_eq!(std::fs::read_to_string(core.path("printed")).unwrap(), "\"EUR\"\n");
}
