//! Fields and line numbers, at each width of their encodings.

use super::{ALL_RELEASES, app, number, numbers, text};
use crate::synthetic::image::{Call, Headers};
use std::collections::BTreeMap;

#[test]
fn every_field_of_a_wide_class_is_read() {
    let declare = |index: usize| {
        let modifiers = match index % 200 {
            1 => "static ",
            2 => "generic ",
            3 => "static constant generic ",
            _ => "",
        };
        format!("{modifiers}field{index} {}", ["J", "Z", "D", "S", "I"][index % 5])
    };
    let declarations: Vec<_> = (0..4000).map(declare).chain(["injected hidden J".into()]).collect();
    for release in ALL_RELEASES {
        let mut jvm = app(release, Headers::Compressed);
        jvm.subclass("app/Wide", "app/Node", &declarations.iter().map(String::as_str).collect::<Vec<_>>());
        let layout = &jvm.core().rows("layout app.Wide")[0];
        for (key, is_static) in [("fields", false), ("statics", true)] {
            let rows = layout[key].as_array().unwrap();
            let read: BTreeMap<_, _> =
                rows.iter().map(|row| (text(&row["name"]), number(&row["offset"]))).collect();
            let written = jvm.fields("app/Wide").filter(|field| field.is_static == is_static);
            assert_eq!(
                read,
                written.map(|field| (field.name.as_str(), field.offset)).collect(),
                "{release:?}"
            );
        }
        let injected = layout["fields"].as_array().unwrap().iter().filter(|row| row["injected"] == true);
        assert_eq!(injected.map(|row| text(&row["name"])).collect::<Vec<_>>(), ["hidden"]);
    }
}

#[test]
fn line_numbers_of_any_size_are_read() {
    let lines = [1, 2, 96, 97, 98, 6208, 6209, 6240, 6241, 65535];
    for release in ALL_RELEASES {
        let mut jvm = app(release, Headers::Compressed);
        let thread = jvm.thread("main");
        let calls: Vec<_> = lines.iter().rev().map(|&line| Call::new("app/Main.run", line)).collect();
        jvm.run(&thread, &calls);
        let frames = &jvm.core().rows("threads")[0]["frames"];
        assert_eq!(numbers(frames.as_array().unwrap(), "line"), lines, "{release:?}");
    }
}
