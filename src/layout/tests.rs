//! Seeded properties. Words are built here with literal shifts, so that reader and writer share nothing.

use super::*;
use proptest::prelude::*;

/// A JDK, a word size, and whether headers are compact.
fn jvm() -> impl Strategy<Value = (u32, u32, bool)> {
    (7..=28u32, any::<bool>(), any::<bool>())
        .prop_map(|(jdk, wide, compact)| (jdk, if wide { 64 } else { 32 }, compact && wide && jdk >= 24))
}

proptest! {
    #![proptest_config(crate::synthetic::seeded())]

    #[test]
    fn the_fields_cover_any_word_exactly((jdk, bits, compact) in jvm(), word: u64) {
        let format = MarkFormat::of_jdk(jdk, bits, compact).unwrap();
        let word = word >> (64 - bits);
        let mark = format.decode(word);
        let mut top = bits;
        let mut rebuilt = 0;
        for field in format.fields(&mark) {
            prop_assert_eq!(field.low + field.width, top);
            let stray = format.stray_bits(&mark) >> field.low & u64::MAX >> (64 - field.width);
            prop_assert_eq!(stray, if field.name == "unused" { field.value.0 } else { 0 });
            top = field.low;
            rebuilt |= field.value.0 << field.low;
        }
        prop_assert_eq!((top, rebuilt), (0, word));
    }

    #[test]
    fn hash_age_and_class_come_back(
        (jdk, bits, compact) in jvm(),
        hash in 0..1u32 << 31,
        age in 0..16u8,
        class in 1..1u32 << 22,
    ) {
        let hash = if bits == 32 { hash >> 6 } else { hash };
        let shift = if bits == 32 { 7 } else if jdk < 24 { 8 } else { 11 };
        let class_bits = if compact { u64::from(class) << 42 } else { 0 };
        let word = u64::from(hash) << shift | u64::from(age) << 3 | class_bits;
        let format = MarkFormat::of_jdk(jdk, bits, compact).unwrap();
        let mut states = vec![(1, Lock::Unlocked)];
        if jdk >= 23 {
            states.push((0, Lock::FastLocked));
        }
        if compact || jdk >= 27 {
            states.push((2, Lock::Inflated));
        }
        for (tag, lock) in states {
            let mark = format.decode(word | tag);
            prop_assert_eq!((mark.lock, mark.age, mark.pointer), (lock, Some(age), None));
            prop_assert_eq!(mark.hash, Some(hash).filter(|&hash| hash != 0));
            prop_assert_eq!(mark.narrow_class, compact.then_some(class));
            prop_assert_eq!(format.stray_bits(&mark), 0);
            prop_assert_eq!(format.reset(word | tag), class_bits | 1);
            prop_assert_eq!(format.fresh(class.into()), class_bits | 1);
        }
    }

    #[test]
    fn a_bias_holds_only_in_its_epoch(
        jdk in 7..=17u32,
        wide: bool,
        thread in 1..1u64 << 20,
        epoch in 0..4u64,
        now in 0..4u64,
    ) {
        let shift = if wide { 8 } else { 7 };
        let format = MarkFormat::of_jdk(jdk, if wide { 64 } else { 32 }, false).unwrap();
        let mark = format.decode(thread << 11 | epoch << shift | 0b101);
        prop_assert_eq!((mark.lock, mark.pointer, mark.hash), (Lock::Biased, Some(thread << 11), None));
        prop_assert_eq!(mark.bias_is_valid(&format.decode(now << shift | 0b101)), epoch == now);
        prop_assert!(!mark.bias_is_valid(&format.decode(1)));
    }

    #[test]
    fn a_displaced_word_is_only_a_pointer(jdk in 7..=22u32, address in 1..1u64 << 44) {
        let format = MarkFormat::of_jdk(jdk, 64, false).unwrap();
        for (tag, lock) in [(0, Lock::StackLocked), (2, Lock::Inflated), (3, Lock::Marked)] {
            let mark = format.decode(address << 3 | tag);
            prop_assert_eq!((mark.lock, mark.pointer), (lock, Some(address << 3)));
            prop_assert_eq!((mark.hash, mark.age), (None, None));
            prop_assert_eq!(MarkFormat::pointer_in(mark.word).0, address << 3);
        }
    }

    #[test]
    fn the_quick_test_agrees_with_decoding((jdk, bits, compact) in jvm(), word: u64, keep: u64) {
        let format = MarkFormat::of_jdk(jdk, bits, compact).unwrap();
        let word = (word & keep & 0xffff_fc00_0000_087f) >> (64 - bits);
        let word = word ^ format.stray_bits(&format.decode(word));
        let mark = format.decode(word);
        let is_plain = mark.lock == Lock::Unlocked && mark.hash.is_none();
        prop_assert_eq!(format.plain_age(word), if is_plain { mark.age } else { None });
    }
}

#[test]
fn a_layout_helper_gives_the_shape() {
    let ints = ArrayShape { element: BasicType::Int, base: 16, log2_element_size: 2 };
    assert_eq!(Shape::from_layout_helper(0xc010_0a02_u32 as i32), Some(Shape::Array(ints)));
    assert_eq!(Shape::from_layout_helper(113), Some(Shape::Instance { size: 112 }));
    assert_eq!(Shape::from_layout_helper(0), None);
}

#[test]
fn an_unknown_jdk_is_refused_by_name() {
    assert!(MarkFormat::of_jdk(29, 64, false).unwrap_err().to_string().contains("JDK 29"));
}

#[test]
fn a_zero_hash_is_replaced() {
    assert_eq!(MarkFormat::of_jdk(8, 64, false).unwrap().identity_hash(1 << 31), 0xbad);
    assert_eq!(MarkFormat::of_jdk(8, 32, false).unwrap().identity_hash(1 << 25 | 7), 7);
}
