//! A plain value in atomic words. A read that meets a write may be torn, so whoever uses one must hold a lock.

use bytemuck::{Pod, Zeroable, must_cast};
use core::marker::PhantomData;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

#[derive(Zeroable)]
#[zeroable(bound = "")]
pub struct Words<T, const N: usize>([AtomicU64; N], PhantomData<T>);

impl<T: Pod, const N: usize> Words<T, N> {
    pub fn get(&self) -> T {
        must_cast(self.0.each_ref().map(|word| word.load(Relaxed)))
    }

    pub fn set(&self, value: T) {
        self.0.iter().zip(must_cast::<T, [u64; N]>(value)).for_each(|(word, value)| word.store(value, Relaxed));
    }
}
