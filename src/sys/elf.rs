//! Looks a symbol up in one loaded object.
//!
//! `dlsym` would do this, but it takes the loader's lock, clears `dlerror()`, and before glibc 2.34 calls `calloc`,
//! which deadlocks an allocator that is starting up.

use crate::memory::readable;
use core::mem::transmute;
use core::num::NonZeroUsize;
use core::ptr::with_exposed_provenance;
use elf::abi::{self, STT_GNU_IFUNC, VER_NDX_HIDDEN};
use libc::{AT_HWCAP, Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, getauxval};

/// Which definition of a symbol that has several.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    /// The one that programs link against today.
    Default,
    /// One that is kept for older programs.
    Compatibility,
}

/// The tables of a loaded object; an address of 0 is a table that it lacks.
#[derive(Clone, Copy, Default)]
pub struct Symbols {
    bias: usize,
    strings: usize,
    strings_len: usize,
    symbols: usize,
    versions: usize,
    gnu_hash: usize,
    sysv_hash: usize,
}

/// # Safety
/// `table` must be an array of more than `index` values of `T`.
pub(crate) unsafe fn entry<T>(table: usize, index: usize) -> T {
    // SAFETY: as the caller says.
    unsafe { with_exposed_provenance::<T>(table).add(index).read() }
}

/// The tags of a dynamic section, each with its value, and with that as an address.
///
/// # Safety
/// As for [`Symbols::from_dynamic`].
pub(crate) unsafe fn tags(bias: usize, dynamic: usize) -> impl Iterator<Item = (i64, usize, usize)> {
    // SAFETY: the section is an array of tags and values that ends with tag 0.
    let all = (0..).map(move |index| unsafe { entry::<[usize; 2]>(dynamic, index) }).take_while(|&[tag, _]| tag != 0);
    // glibc relocates addresses in place where it can; musl does not.
    all.map(move |[tag, value]| (tag as i64, value, if value < bias { value.wrapping_add(bias) } else { value }))
}

/// The program headers of the ELF file whose first page is at `start`, if they can be read.
///
/// # Safety
/// That file must stay mapped for `'a`.
pub(crate) unsafe fn segments<'a>(start: usize) -> Option<&'a [Elf64_Phdr]> {
    // SAFETY: the header is read only once it has been seen to be readable.
    unsafe {
        readable(with_exposed_provenance(start), size_of::<Elf64_Ehdr>())?.starts_with(b"\x7fELF").then_some(())?;
        let header = entry::<Elf64_Ehdr>(start, 0);
        segments_at(start.wrapping_add(header.e_phoff as usize), header.e_phnum.into())
    }
}

/// # Safety
/// As for [`segments`].
pub(crate) unsafe fn segments_at<'a>(at: usize, count: usize) -> Option<&'a [Elf64_Phdr]> {
    // SAFETY: the array is readable and aligned, and any bytes are valid for it.
    unsafe { Some(readable(with_exposed_provenance(at), count * size_of::<Elf64_Phdr>())?.align_to()) }
        .and_then(|(before, all, _)| before.is_empty().then_some(all))
}

impl Symbols {
    /// # Safety
    /// `dynamic` must be the dynamic section of an object that is loaded at `bias`, and stays so while this is used.
    pub unsafe fn from_dynamic(bias: usize, dynamic: usize) -> Self {
        let mut tables = Self { bias, ..Self::default() };
        // SAFETY: as the caller says.
        for (tag, value, address) in unsafe { tags(bias, dynamic) } {
            match tag {
                abi::DT_STRSZ => tables.strings_len = value,
                abi::DT_STRTAB => tables.strings = address,
                abi::DT_SYMTAB => tables.symbols = address,
                abi::DT_VERSYM => tables.versions = address,
                abi::DT_GNU_HASH => tables.gnu_hash = address,
                abi::DT_HASH => tables.sysv_hash = address,
                _ => {}
            }
        }
        tables
    }

    /// # Safety
    /// `start` must be the readable first page of a file that stays mapped while this is used, and that is loaded as
    /// a program or library if it is one.
    pub unsafe fn from_first_page(start: usize) -> Option<Self> {
        // SAFETY: as the caller says.
        let segments = unsafe { segments(start) }?;
        let find = |kind| segments.iter().find(|segment| segment.p_type == kind);
        let bias = start.wrapping_sub(find(libc::PT_LOAD).filter(|first| first.p_offset == 0)?.p_vaddr as usize);
        // SAFETY: that is where the loader put the dynamic section.
        Some(unsafe { Self::from_dynamic(bias, bias.wrapping_add(find(libc::PT_DYNAMIC)?.p_vaddr as usize)) })
    }

    /// The names of its symbols and versions, each ended by a NUL.
    pub fn strings(&self) -> &[u8] {
        if self.strings == 0 {
            return &[];
        }
        // SAFETY: the dynamic section gave this table and its length.
        unsafe { core::slice::from_raw_parts(with_exposed_provenance(self.strings), self.strings_len) }
    }

    pub fn find(&self, name: &str, version: Version) -> Option<NonZeroUsize> {
        let (_, symbol) = self.definition(name, version)?;
        let address = self.bias.wrapping_add(symbol.st_value as usize);
        // SAFETY: an indirect symbol is a function that gives the real one, from the hardware capabilities.
        let resolve = || unsafe { transmute::<usize, extern "C" fn(u64) -> usize>(address)(getauxval(AT_HWCAP)) };
        NonZeroUsize::new(if symbol.st_info & 0xf == STT_GNU_IFUNC { resolve() } else { address })
    }

    /// With where the table holds it.
    pub(crate) fn definition(&self, name: &str, version: Version) -> Option<(usize, Elf64_Sym)> {
        // SAFETY: the index is from the object's own hash table, and both arrays have an entry for each symbol.
        let check = |index| unsafe {
            self.names_from(index).strip_prefix(name.as_bytes())?.starts_with(b"\0").then_some(())?;
            let is_hidden = self.versions != 0 && entry::<u16>(self.versions, index) & VER_NDX_HIDDEN != 0;
            let (place, symbol) =
                (self.symbols + index * size_of::<Elf64_Sym>(), entry::<Elf64_Sym>(self.symbols, index));
            (symbol.st_shndx != 0 && is_hidden == (version == Version::Compatibility)).then_some((place, symbol))
        };
        match (self.gnu_hash, self.sysv_hash) {
            (1.., _) => self.gnu_chain(name).find_map(check),
            (0, 1..) => self.sysv_chain(name).find_map(check),
            (0, 0) => None,
        }
    }

    /// The table of names, from that symbol's on.
    ///
    /// # Safety
    /// `index` must be that of one of the object's symbols.
    pub(crate) unsafe fn names_from(&self, index: usize) -> &[u8] {
        // SAFETY: as the caller says.
        self.strings().get(unsafe { entry::<Elf64_Sym>(self.symbols, index) }.st_name as usize..).unwrap_or_default()
    }

    /// The indices of the symbols in `name`'s bucket, in the older kind of table.
    fn sysv_chain(&self, name: &str) -> impl Iterator<Item = usize> {
        // SAFETY: the table is the counts of buckets and of symbols, the buckets, and a link for each symbol.
        let word = |index| unsafe { entry::<u32>(self.sysv_hash, index) } as usize;
        let head = (elf::hash::sysv_hash(name.as_bytes()) as usize).checked_rem(word(0)).map(|bucket| word(2 + bucket));
        core::iter::successors(head, move |&index| Some(word(2 + word(0) + index))).take_while(|&index| index != 0)
    }

    /// The indices of the symbols in `name`'s bucket.
    fn gnu_chain(&self, name: &str) -> impl Iterator<Item = usize> {
        // SAFETY: the table is 4 words of header, a Bloom filter of 64-bit words, the buckets, and a word for each
        // symbol from `first` on, whose low bit ends a chain. Every index below follows that layout.
        let word = |index| unsafe { entry::<u32>(self.gnu_hash, index) } as usize;
        let hash = elf::hash::gnu_hash(name.as_bytes()) as usize;
        let (bucket_count, first, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let link = move |index: usize| word(buckets + bucket_count + index - first);
        let head =
            hash.checked_rem(bucket_count).map(|bucket| word(buckets + bucket)).filter(|&index| index >= first.max(1));
        core::iter::successors(head, move |&index| (link(index) & 1 == 0).then_some(index + 1))
            .filter(move |&index| link(index) | 1 == hash | 1)
    }
}
