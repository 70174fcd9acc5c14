//! The shortest paths to many objects, merged into one tree.

use super::Paths;
use super::links::{Link, Links, reference_fields};
use crate::model::{ClassId, ClassSet, Found, gather};
use crate::{Addr, Result, Text, parallel};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// A step that repeats one of so many before it is the same step again, as along a linked list.
const LONGEST_ROUND: usize = 6;
const OBJECTS_IN_JOB: usize = 1 << 13;
const OFF_PATH: u32 = 0;
const ON_PATH: u32 = 1;
const FIRST_NODE: u32 = 2;

#[derive(Serialize)]
pub struct Branch {
    pub via: String,
    pub class: Text,
    /// How many of the objects are reached this way.
    pub objects: u64,
    pub depth: usize,
    /// One of the objects at this step.
    pub address: Addr,
}

struct Step {
    parent: Option<usize>,
    key: (Link, ClassId),
    example: u32,
    objects: u64,
    children: Vec<usize>,
}

/// The paths to the instances of some classes: root first, and largest first. Garbage is left out.
pub fn merge(paths: &Paths<'_>, classes: &ClassSet) -> Result<Vec<Branch>> {
    let fields = reference_fields(paths.graph.objects)?;
    let links = Links::new(paths, &fields);
    let mut goals = Vec::new();
    let pick = |object: Found<'_>, found: &mut Vec<u32>| {
        if classes.has(object.class) {
            found.extend(links.number(object.address));
        }
    };
    gather(paths.graph.image, paths.graph.progress, pick, |found| {
        goals.extend(found);
        Ok(())
    })?;
    // Each object on some path, after its referrer.
    let mut states = crate::target::on_huge_pages(vec![OFF_PATH; links.count()]);
    let mut order = Vec::new();
    for &goal in &goals {
        let known = order.len();
        let upward = std::iter::successors(Some(goal), |&number| links.referrer(number));
        order.extend(
            upward.take_while(|&number| std::mem::replace(&mut states[number as usize], ON_PATH) == OFF_PATH),
        );
        order[known..].reverse();
    }
    let mut steps = Vec::<Step>::new();
    let mut indexes = FxHashMap::default();
    let mut names = FxHashMap::default();
    let mut place = |number: u32, mut link: Link, class: ClassId| -> Result<()> {
        if let Link::Named { number } = link {
            link = *names.entry(paths.via(number)?).or_insert(link);
        }
        let key = (link, class);
        let parent = links.referrer(number).map(|referrer| (states[referrer as usize] - FIRST_NODE) as usize);
        let index = *indexes.entry((parent, key)).or_insert_with(|| {
            let mut above = std::iter::successors(parent, |&index| steps[index].parent).take(LONGEST_ROUND);
            // Elements of nested arrays look alike without being a round.
            above.find(|&index| steps[index].key == key && link != Link::Element).unwrap_or_else(|| {
                steps.push(Step { parent, key, example: number, objects: 0, children: Vec::new() });
                steps.len() - 1
            })
        });
        states[number as usize] = FIRST_NODE + index as u32;
        Ok(())
    };
    let read = |numbers: &[u32]| {
        let mut keys = Vec::with_capacity(numbers.len());
        for &number in numbers {
            let object = links.object(number)?;
            keys.push((number, links.link_to(number, object.address)?, object.class.id));
        }
        Ok(keys)
    };
    parallel::in_order(order.chunks(OBJECTS_IN_JOB), read, |keys: Result<Vec<_>>| {
        keys?.into_iter().try_for_each(|(number, link, class)| place(number, link, class))
    })?;
    for goal in goals {
        steps[(states[goal as usize] - FIRST_NODE) as usize].objects += 1;
    }
    let mut tops = Vec::new();
    for index in (0..steps.len()).rev() {
        match steps[index].parent {
            Some(parent) => {
                steps[parent].objects += steps[index].objects;
                steps[parent].children.push(index);
            }
            None => tops.push(index),
        }
    }
    let smallest_first = |indexes: &[usize], depth| {
        let mut pending: Vec<_> = indexes.iter().map(|&index| (index, depth)).collect();
        pending.sort_by_key(|&(index, _)| steps[index].objects);
        pending
    };
    let mut pending = smallest_first(&tops, 0);
    let mut branches = Vec::new();
    while let Some((index, depth)) = pending.pop() {
        let step = &steps[index];
        let via = match step.key.0 {
            Link::Field { class, field } => links.field_name(class, field).to_string(),
            Link::Element => "[*]".into(),
            Link::Named { number } => paths.via(number)?,
        };
        let example = links.object(step.example)?;
        branches.push(Branch {
            via,
            class: example.class.name()?.clone(),
            objects: step.objects,
            depth,
            address: example.address,
        });
        pending.extend(smallest_first(&step.children, depth + 1));
    }
    Ok(branches)
}
