//! Redirects a loaded library's calls, by changing the addresses that the loader has filled in, or its symbol table.
//!
//! A hook of the same name would be seen by every process, and by all its code. And it could not tell which of several
//! copies of a runtime its caller was bound to. This way the loader still chooses the copy.

use crate::elf::{Symbols, Version, entry};
use crate::loader::{LinkMap, objects};
use crate::memory;
use core::ffi::{CStr, c_char, c_int};
use core::mem::offset_of;
use core::ops::Range;
use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use rustix::mm::{MprotectFlags, mprotect};
use tamer_core::text::is_among;
use tamer_core::workers::system::{Library, StubFor, TORCH_SETTER};

const DT_PLTRELSZ: usize = 2;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;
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
    #[inline]
    pub unsafe fn starting_at(address: usize, stub: fn(usize) -> usize) -> Option<Self> {
        let around = objects().filter(|map| (map.bias..map.dynamic).contains(&address));
        around.min_by_key(|map| map.dynamic).and_then(|map| Self::new(map, stub))
    }

    fn new(map: &'a LinkMap, stub: fn(usize) -> usize) -> Option<Self> {
        Some(Self { map, symbols: map.symbols()?, stub })
    }

    fn export(&self, name: &str, kind: u8) -> Option<Range<usize>> {
        let pick = &mut |_, symbol: Elf64_Sym, version| (version == Version::Default).then_some(symbol);
        let symbol = self.symbols.find_definition(name, pick).filter(|symbol| symbol.st_info & 0xf == kind)?;
        let start = self.map.bias.wrapping_add(symbol.st_value as usize);
        Some(start..start.wrapping_add(symbol.st_size as usize))
    }

    fn tag(&self, wanted: usize) -> usize {
        // SAFETY: the dynamic section is an array of tags and values that ends with tag 0.
        let entries = (0..).map(|index| unsafe { entry::<[usize; 2]>(self.map.dynamic, index) });
        entries.take_while(|&[tag, _]| tag != 0).find(|&[tag, _]| tag == wanted).map_or(0, |[_, value]| value)
    }

    /// Each word that the loader fills with a symbol's address, and that symbol's index.
    fn bindings(&self) -> impl Iterator<Item = (usize, usize)> {
        let bias = self.map.bias;
        let table = |start, size, skipped| {
            // glibc relocates these in place where it can.
            let start = Some(self.tag(start)).map_or(0, |it| if it < bias { it.wrapping_add(bias) } else { it });
            // SAFETY: the dynamic section gave this array of offsets, kinds with symbols, and addends.
            (skipped..self.tag(size) / 24).map(move |index| unsafe { entry::<[usize; 3]>(start, index) })
        };
        let all = table(DT_JMPREL, DT_PLTRELSZ, 0).chain(table(DT_RELA, DT_RELASZ, self.tag(DT_RELACOUNT)));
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
            maps.filter_map(|map| map.symbols()?.find(name, Version::Default))
        };
        let mut others = definitions(false);
        Some(others.next().or_else(|| definitions(true).next()).filter(|_| others.next().is_none())?.get())
    }

    /// `None` unless they are where linkers put them, and agree with the loader.
    fn segments(&self) -> Option<impl Iterator<Item = (Elf64_Phdr, Range<usize>)> + Clone> {
        let bias = self.map.bias;
        let (start, count) = if self.file_name().is_empty() {
            // SAFETY: it takes any integer.
            unsafe { (libc::getauxval(libc::AT_PHDR) as usize, libc::getauxval(libc::AT_PHNUM) as usize) }
        } else {
            // SAFETY: the object's own pages stay as they are.
            let bytes = unsafe { memory::readable(with_exposed_provenance(bias), size_of::<Elf64_Ehdr>()) }?;
            // SAFETY: the header was just seen to be readable.
            let header = bytes.starts_with(b"\x7fELF").then(|| unsafe { entry::<Elf64_Ehdr>(bias, 0) })?;
            (bias.wrapping_add(header.e_phoff as usize), header.e_phnum.into())
        };
        // SAFETY: as above.
        unsafe { memory::readable(with_exposed_provenance(start), count * size_of::<Elf64_Phdr>()) }?;
        let segments = (0..count).map(move |index| {
            // SAFETY: the array was just seen to be readable.
            let segment = unsafe { with_exposed_provenance::<Elf64_Phdr>(start).add(index).read_unaligned() };
            let start = bias.wrapping_add(segment.p_vaddr as usize);
            (segment, start..start.wrapping_add(segment.p_memsz as usize))
        });
        let is_dynamic =
            |(it, range): (Elf64_Phdr, Range<usize>)| it.p_type == libc::PT_DYNAMIC && range.start == self.map.dynamic;
        segments.clone().any(is_dynamic).then_some(segments)
    }

    /// Lets `work` write to `words`, which lie in one of the object's segments. Code in those pages can run meanwhile.
    fn unprotected(&self, words: Range<usize>, work: impl FnOnce()) -> Option<()> {
        // SAFETY: it takes any integer.
        let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        let (segments, first) = (self.segments()?, words.start & !(page - 1));
        let find = |kind| segments.clone().filter(move |(segment, _)| segment.p_type == kind);
        let (segment, _) = find(libc::PT_LOAD).find(|(_, it)| it.start <= words.start && words.end <= it.end)?;
        // The loader protects those pages of this segment that it reaches the end of.
        let is_sealed =
            find(libc::PT_GNU_RELRO).any(|(_, it)| (it.start & !(page - 1)..it.end & !(page - 1)).contains(&first));
        let mut protection = MprotectFlags::READ;
        protection.set(MprotectFlags::EXEC, segment.p_flags & libc::PF_X != 0);
        if segment.p_flags & libc::PF_W != 0 && !is_sealed {
            work();
            return Some(());
        }
        // SAFETY: the pages are the object's, and they keep every right that the loader gave them.
        let protect = |flags| unsafe { mprotect(with_exposed_provenance_mut(first), words.end - first, flags) }.ok();
        protect(protection | MprotectFlags::WRITE)?;
        work();
        protect(protection)
    }

    fn rebind(&self, binding: usize, stub: usize) -> Option<()> {
        // SAFETY: the loader has written that word, and the stub stands for the function that it held.
        self.unprotected(binding..binding + 8, || unsafe { word(binding) }.store((self.stub)(stub), Release))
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
        let (Some(code), mut value) = (self.function(name), 0) else { return Some(()) };
        self.symbols.find_definition(name, &mut |place, symbol, version| {
            value = place + offset_of!(Elf64_Sym, st_value);
            (version == Version::Default).then_some(symbol)
        })?;
        let stub = (self.stub)(stub_for(code.start)?).wrapping_sub(self.map.bias);
        // SAFETY: the word is the symbol's value, to which the loader adds the bias.
        self.unprotected(value..value + 8, || unsafe { word(value) }.store(stub, Release))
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
