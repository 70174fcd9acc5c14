//! Why an object is or is not biased. The mark word alone cannot tell: it takes `Klass::_prototype_header`
//! and the flags too. HotSpot had biased locking (`biasedLocking.cpp`) up to JDK 17.

use crate::Result;
use crate::layout::Lock;
use crate::oops::{Header, Java, Object};

#[derive(Clone, Copy)]
pub enum Bias {
    /// Biased in its mark word, but a bulk revocation has ended biasing for its class.
    Void,
    /// Biased in its mark word, but a bulk rebias has given its class another epoch.
    Expired {
        class_epoch: Option<u8>,
    },
    /// Biased toward a thread that has ended.
    OwnerEnded,
    Valid,
    /// Not biasable: its identity hash takes the bits.
    Hashed,
    /// Not biasable, though its class is: revoked, or made before biasing began. With a
    /// `BiasedLockingStartupDelay`, that may be long after start-up.
    RevokedOrEarly {
        delay_ms: i64,
    },
    /// Not biasable, after a bulk revocation for its class.
    ClassRevoked,
    /// No class is biasable until `BiasedLockingStartupDelay` runs out.
    NotBegun {
        delay_ms: i64,
    },
}

/// `None` where biasing explains nothing. `has_owner` says whether the thread in the header was found.
pub fn diagnose(object: Object<'_>, header: &Header<'_>, has_owner: bool) -> Result<Option<Bias>> {
    let vm = object.java.vm();
    let prototype = object.class.prototype()?;
    let is_class_biasable = prototype.lock == Lock::Biasable;
    if header.mark.lock == Lock::Biased {
        return Ok(Some(if !is_class_biasable {
            Bias::Void
        } else if header.bias_is_valid == Some(false) {
            Bias::Expired { class_epoch: prototype.epoch }
        } else if has_owner {
            Bias::Valid
        } else {
            Bias::OwnerEnded
        }));
    }
    let is_biasable = header.mark.epoch.is_some();
    let is_inflated = header.monitor.is_some();
    if is_biasable || is_inflated || !vm.flag_is_on("UseBiasedLocking") || object.class.is_array() {
        return Ok(None);
    }
    let delay_ms = vm.flag_number("BiasedLockingStartupDelay").unwrap_or(0);
    Ok(Some(if header.original.is_some_and(|original| original.hash.is_some()) {
        Bias::Hashed
    } else if is_class_biasable {
        Bias::RevokedOrEarly { delay_ms }
    } else if has_begun(object.java) {
        Bias::ClassRevoked
    } else {
        Bias::NotBegun { delay_ms }
    }))
}

fn has_begun(java: Java<'_>) -> bool {
    let mut prototypes =
        java.classes.iter().filter_map(|class| java.vm().problems().tolerate(class.prototype()));
    prototypes.any(|prototype| prototype.lock == Lock::Biasable)
}
