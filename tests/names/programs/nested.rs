// SPDX-License-Identifier: MIT
// A library with a method that is inlined into a function in a module. It is never run.
#![no_std]

pub struct Wheel<T>(pub T);

impl Wheel<u32> {
    #[inline(always)]
    fn turn(&mut self) {
        unsafe { core::ptr::write_volatile(&mut self.0, self.0.wrapping_mul(31)) }
    }
}

pub mod cart {
    #[inline(never)]
    pub fn roll(wheel: &mut super::Wheel<u32>) {
        for _ in 0..wheel.0 {
            wheel.turn();
        }
    }
}
