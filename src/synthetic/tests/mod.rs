//! What the commands say of imaginary JVMs.

mod output;
mod shop;

use super::image::Jvm;
use super::run::Core;

impl Jvm {
    fn core(&self) -> Core {
        Core::new(&self.dump())
    }
}
