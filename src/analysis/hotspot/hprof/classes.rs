//! The records of classes.

use super::objects::Encoder;
use super::record::{ID_SIZE, NO_TRACE, Names, Record, tag, type_number};
use crate::layout::BasicType;
use crate::model::hotspot::Roots;
use crate::oops::Java;
use crate::{Addr, Result};

/// The records that name the classes, and the segment that describes them. A class's serial number is its
/// index plus one.
pub fn describe(
    java: Java<'_>,
    roots: &Roots,
    encoder: &Encoder<'_>,
    names: &mut Names,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut loads = Record::default();
    let mut dumps = Record::default();
    for (serial, class) in (1..).zip(java.classes.iter()) {
        let Some(mirror) = java.follow(class.mirror()?)? else { continue };
        let name = names.id_of_bytes(&class.symbol_bytes()?);
        loads.record(tag::LOAD_CLASS, |body| _ = body.u32(serial).id(mirror.address).u32(NO_TRACE).u64(name));

        let parent = if class.is_array() { Some(java.classes.well_known("Object")?) } else { class.parent() };
        let of_mirror = |names: [&str; 2]| -> Result<Addr> {
            let Some(name) = names.into_iter().find(|name| mirror.has(name)) else { return Ok(Addr::NULL) };
            Ok(mirror.get(name)?.reference().unwrap_or_default())
        };
        let dump = dumps.segment().u8(tag::CLASS).id(mirror.address).u32(NO_TRACE);
        dump.id(parent.map(|parent| parent.mirror()).transpose()?.unwrap_or_default()).id(class.loader()?);
        dump.id(of_mirror(["signers", "signers_name"])?)
            .id(of_mirror(["protectionDomain", "protection_domain"])?);
        dump.u64(0).u64(0).u32(encoder.instance_size(serial - 1)?).u16(0);

        let (statics, own): (Vec<_>, Vec<_>) =
            class.declared_fields()?.iter().filter(|it| !it.is_injected).partition(|it| it.is_static);
        // Readers know no other way for a class to keep its constants alive.
        let held = roots.held_for.get(&mirror.address).into_iter().flatten().filter(|&&held| {
            java.vm().problems().tolerate(java.object(held)).is_some_and(|it| it.class.is_array())
        });
        let held: Vec<_> = held.take(usize::from(u16::MAX).saturating_sub(statics.len())).collect();
        dump.u16((statics.len() + held.len()) as u16);
        for field in statics {
            dump.u64(names.id(field.name.as_str())).u8(type_number(field.kind));
            dump.sized(
                encoder.field_value(mirror.address, &[], field.offset, field.kind)?,
                field.kind.size(ID_SIZE.into()) as usize,
            );
        }
        for &object in held {
            dump.u64(names.id("<resolved_references>")).u8(type_number(BasicType::Reference)).id(object);
        }
        dump.u16(own.len() as u16);
        own.iter().for_each(|field| _ = dump.u64(names.id(field.name.as_str())).u8(type_number(field.kind)));
    }
    Ok((loads.into_bytes(), dumps.into_segment()))
}
