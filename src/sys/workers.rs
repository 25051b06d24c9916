//! The real system, for dividing the CPUs among a pool's workers.
//!
//! It redirects a loaded library's calls, by changing the addresses that the loader has filled in, or its symbol table.
//! A hook of the same name would be seen by every process, and by all its code. And it could not tell which of several
//! copies of a runtime its caller was bound to. This way the loader still chooses the copy.

use crate::elf::{Symbols, Version, entry, segments, segments_at, tags};
use crate::files::Linux;
use crate::loader::{LinkMap, objects};
use crate::process::page_size;
use core::ffi::{CStr, c_char, c_int};
use core::mem::offset_of;
use core::ops::Range;
use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};
use elf::abi::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ, STT_FUNC, STT_OBJECT};
use libc::{Elf64_Phdr, Elf64_Sym};
use rustix::mm::{MprotectFlags, mprotect};
use tamer_core::text::is_among;
use tamer_core::workers::{Addresses, Controls, Library, StubFor, System, TORCH_SETTER};

impl System for Linux {
    /// libc reads this clock without a system call.
    #[inline]
    fn coarse_milliseconds(&self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes one timespec.
        unsafe { try_next!("clock_gettime", libc::CLOCK_MONOTONIC_COARSE, &raw mut time) };
        time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
    }
}

/// # Safety
/// Each address must be 0, or that of what [`Controls`] has in its place, in a library that stays loaded while the
/// result is used.
pub unsafe fn controls<'a>(addresses: Addresses) -> Controls<'a> {
    // SAFETY: each field is one word, in which 0 is `None`. The libraries read and write those `int`s whole, from any
    // thread.
    unsafe { core::mem::transmute::<Addresses, Controls>(addresses) }
}

/// The relocations that store a symbol's address in a word: absolute, `GLOB_DAT` and `JUMP_SLOT`.
const STORES_ADDRESS: [u32; 3] = if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

pub struct Loaded<'a> {
    map: &'a LinkMap,
    symbols: Symbols,
    stub: fn(usize) -> usize,
}

impl<'a> Loaded<'a> {
    /// The object whose code is at `address`. The linker puts that before the dynamic section.
    ///
    /// # Safety
    /// The loader must be running constructors while this is used, so that every object is relocated and none is
    /// unloaded. `stub` must give the address of code that does what the function redirected to that stub does.
    pub unsafe fn starting_at(address: usize, stub: fn(usize) -> usize) -> Option<Self> {
        let around = objects().filter(|map| (map.bias..map.dynamic).contains(&address));
        around.min_by_key(|map| map.dynamic).and_then(|map| Self::new(map, stub))
    }

    fn new(map: &'a LinkMap, stub: fn(usize) -> usize) -> Option<Self> {
        Some(Self { map, symbols: map.symbols()?, stub })
    }

    fn export(&self, name: &str, kind: u8) -> Option<Range<usize>> {
        let (_, symbol) = self.symbols.definition(name, Version::Default).filter(|(_, it)| it.st_info & 0xf == kind)?;
        let start = self.map.bias.wrapping_add(symbol.st_value as usize);
        Some(start..start.wrapping_add(symbol.st_size as usize))
    }

    /// Each word that the loader fills with a symbol's address, and that symbol's index.
    fn bindings(&self) -> impl Iterator<Item = (usize, usize)> {
        let bias = self.map.bias;
        // SAFETY: these are the loader's own figures for the object.
        let tag = |wanted| unsafe { tags(bias, self.map.dynamic) }.find(|it| it.0 == wanted).unwrap_or_default();
        let table = |(_, _, start), (_, size, _), skipped| {
            // SAFETY: the dynamic section gave this array of offsets, kinds with symbols, and addends.
            (skipped..size / 24).map(move |index| unsafe { entry::<[usize; 3]>(start, index) })
        };
        let others = table(tag(DT_RELA), tag(DT_RELASZ), tag(DT_RELACOUNT).1);
        let all = table(tag(DT_JMPREL), tag(DT_PLTRELSZ), 0).chain(others);
        all.filter(|&[offset, info, _]| STORES_ADDRESS.contains(&(info as u32)) && offset % 8 == 0)
            .map(move |[offset, info, _]| (bias.wrapping_add(offset), info >> 32))
    }

    /// Each such word for a symbol of that name, which may end in `*`, and the symbol's whole name.
    fn bindings_to(&self, name: &str) -> impl Iterator<Item = (usize, &str)> {
        let start = name.trim_end_matches('*');
        self.bindings().filter_map(move |(binding, index)| {
            // SAFETY: the index is from one of the object's own relocations.
            let names =
                Some(unsafe { self.symbols.names_from(index) }).filter(|it| it.starts_with(start.as_bytes()))?;
            let whole = CStr::from_bytes_until_nul(names).ok()?.to_str().ok()?;
            (whole == name || start != name).then_some((binding, whole))
        })
    }

    /// A lazy binding points into the library itself until its first call. Then it will lead to the only definition, if
    /// there is one. Before glibc 2.34, libc has stand-ins for libpthread's.
    fn target(&self, binding: usize, name: &str) -> Option<usize> {
        // SAFETY: the loader has written that word.
        let bound = unsafe { word(binding) }.load(Relaxed);
        if !(self.map.bias..self.map.dynamic).contains(&bound) {
            return Some(bound).filter(|&address| address != 0);
        }
        let definitions = |in_libc| {
            let maps = objects().filter(move |map| is_among("libc.so* libc-*", map.file_name()) == in_libc);
            maps.filter_map(|map| map.find(name, Version::Default))
        };
        let mut others = definitions(false);
        Some(others.next().or_else(|| definitions(true).next()).filter(|_| others.next().is_none())?.get())
    }

    /// `None` unless they are where linkers put them, and agree with the loader.
    fn segments(&self) -> Option<impl Iterator<Item = (&Elf64_Phdr, Range<usize>)> + Clone> {
        // SAFETY: the object's own pages stay as they are. `getauxval` takes any integer.
        let all = unsafe {
            let [at, count] = [libc::AT_PHDR, libc::AT_PHNUM].map(|entry| libc::getauxval(entry) as usize);
            if self.file_name().is_empty() { segments_at(at, count) } else { segments(self.map.bias) }
        }?;
        let segments = all.iter().map(|segment| {
            let start = self.map.bias.wrapping_add(segment.p_vaddr as usize);
            (segment, start..start.wrapping_add(segment.p_memsz as usize))
        });
        let is_loaded = segments.clone().any(|(it, at)| it.p_type == libc::PT_DYNAMIC && at.start == self.map.dynamic);
        is_loaded.then_some(segments)
    }

    /// Writes the word at `address`, in one of the object's segments. Code in that page can run meanwhile.
    ///
    /// # Safety
    /// The loader must have written or read it as a function's address, and `value` must stand for that.
    unsafe fn write(&self, address: usize, value: usize) -> Option<()> {
        let page = page_size() as usize;
        let (segments, first) = (self.segments()?, address & !(page - 1));
        let find = |kind| segments.clone().filter(move |(segment, _)| segment.p_type == kind);
        let (segment, _) = find(libc::PT_LOAD).find(|(_, it)| it.start <= address && address + 8 <= it.end)?;
        // The loader protects those pages of this segment that it reaches the end of.
        let is_sealed =
            find(libc::PT_GNU_RELRO).any(|(_, it)| (it.start & !(page - 1)..it.end & !(page - 1)).contains(&first));
        let mut protection = MprotectFlags::READ;
        protection.set(MprotectFlags::EXEC, segment.p_flags & libc::PF_X != 0);
        let is_writable = segment.p_flags & libc::PF_W != 0 && !is_sealed;
        // SAFETY: the page is the object's, and it keeps every right that the loader gave it.
        let protect =
            |flags| is_writable || unsafe { mprotect(with_exposed_provenance_mut(first), page, flags) }.is_ok();
        // SAFETY: as the caller says.
        protect(protection | MprotectFlags::WRITE).then(|| unsafe { word(address) }.store(value, Release))?;
        protect(protection).then_some(())
    }

    fn rebind(&self, binding: usize, stub: usize) -> Option<()> {
        // SAFETY: the loader has written that word, and the stub stands for the function that it held.
        unsafe { self.write(binding, (self.stub)(stub)) }
    }
}

/// # Safety
/// `address` must be that of an aligned word which stays mapped.
unsafe fn word<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: as the caller says.
    unsafe { &*with_exposed_provenance(address) }
}

impl Library for Loaded<'_> {
    fn file_name(&self) -> &[u8] {
        self.map.file_name()
    }

    fn function(&self, name: &str) -> Option<Range<usize>> {
        self.export(name, STT_FUNC)
    }

    fn integer(&self, name: &str) -> Option<usize> {
        self.export(name, STT_OBJECT).filter(|it| it.len() == 4 && it.start % 4 == 0).map(|it| it.start)
    }

    fn configuration(&self, name: &str) -> Option<&[u8]> {
        let code = self.function(name).filter(|_| name.contains("openblas_get_config"))?;
        // SAFETY: that function takes no arguments, needs no constructor to have run, and gives a static string.
        unsafe {
            let text = core::mem::transmute::<usize, extern "C" fn() -> *const c_char>(code.start)();
            Some(CStr::from_ptr(text.as_ref()?).to_bytes())
        }
    }

    fn set_torch_threads(&self, size: usize) {
        if let Some(code) = self.function(TORCH_SETTER) {
            // SAFETY: its mangled name gives its signature.
            unsafe { core::mem::transmute::<usize, extern "C" fn(c_int)>(code.start)(size as c_int) };
        }
    }

    fn imports(&self, name: &str) -> bool {
        self.bindings_to(name).next().is_some()
    }

    fn import(&self, name: &str) -> Option<usize> {
        self.bindings_to(name).next().and_then(|(binding, name)| self.target(binding, name))
    }

    fn for_each_loaded(&self, visit: &mut dyn FnMut(&Self)) {
        objects().filter_map(|map| Self::new(map, self.stub)).for_each(|loaded| visit(&loaded));
    }

    #[inline(never)]
    fn redirect_import(&self, name: &str, stub_for: StubFor) -> Option<()> {
        let mut bindings = self.bindings_to(name);
        bindings.try_for_each(|(binding, name)| self.rebind(binding, stub_for(self.target(binding, name)?)?))
    }

    #[inline(never)]
    fn redirect_export(&self, name: &str, stub_for: StubFor) -> Option<()> {
        let Some(code) = self.function(name) else { return Some(()) };
        let value = self.symbols.definition(name, Version::Default)?.0 + offset_of!(Elf64_Sym, st_value);
        // SAFETY: the word is the symbol's value, to which the loader adds the bias.
        unsafe { self.write(value, (self.stub)(stub_for(code.start)?).wrapping_sub(self.map.bias)) }
    }

    #[inline(never)]
    fn redirect_callers(&self, stub_of: StubFor) -> Option<()> {
        let (code, mut is_complete) = (self.map.bias..self.map.dynamic, true);
        self.for_each_loaded(&mut |other| {
            for (binding, _) in other.bindings() {
                // SAFETY: the loader has written that word.
                let target = unsafe { word(binding) }.load(Relaxed);
                if let Some(stub) = code.contains(&target).then(|| stub_of(target)).flatten() {
                    is_complete &= other.rebind(binding, stub).is_some();
                }
            }
        });
        is_complete.then_some(())
    }
}
