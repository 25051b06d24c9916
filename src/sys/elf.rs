//! Looks a symbol up in one loaded object.
//!
//! `dlsym` would do this, but it takes the loader's lock, clears `dlerror()`, and before glibc 2.34 calls `calloc`,
//! which deadlocks an allocator that is starting up.

use core::num::NonZeroUsize;
use core::ptr::with_exposed_provenance;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_STRSZ: usize = 10;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const STT_GNU_IFUNC: u8 = 10;
const VERSION_HIDDEN: u16 = 0x8000;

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

impl Symbols {
    /// # Safety
    /// `dynamic` must be the dynamic section of an object that is loaded at `bias`, and stays so while this is used.
    pub unsafe fn from_dynamic(bias: usize, dynamic: usize) -> Self {
        let mut tables = Self { bias, ..Self::default() };
        for index in 0.. {
            // SAFETY: the section is an array of tags and values that ends with tag 0.
            let [tag, value] = unsafe { entry::<[usize; 2]>(dynamic, index) };
            // glibc relocates these in place where it can; musl does not.
            let address = if value < bias { value.wrapping_add(bias) } else { value };
            match tag {
                0 => break,
                DT_STRSZ => tables.strings_len = value,
                DT_STRTAB => tables.strings = address,
                DT_SYMTAB => tables.symbols = address,
                DT_VERSYM => tables.versions = address,
                DT_GNU_HASH => tables.gnu_hash = address,
                DT_HASH => tables.sysv_hash = address,
                _ => {}
            }
        }
        tables
    }

    /// # Safety
    /// `start` must be the readable first page of a file that stays mapped while this is used, and that is loaded as
    /// a program or library if it is one.
    pub unsafe fn from_first_page(start: usize) -> Option<Self> {
        // SAFETY: the page is readable, and larger than the header.
        let header = unsafe { entry::<Elf64_Ehdr>(start, 0) };
        let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
        (header.e_ident.starts_with(b"\x7fELF") && offset.saturating_add(count * size_of::<Elf64_Phdr>()) <= 4096)
            .then_some(())?;
        // SAFETY: the program headers were just seen to lie within the page.
        let segments = (0..count).map(|index| unsafe { entry::<Elf64_Phdr>(start + offset, index) });
        let find = |kind| segments.clone().find(|segment| segment.p_type == kind);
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
        let symbol = self.find_definition(name, &mut |_, symbol, its| (its == version).then_some(symbol))?;
        let address = self.bias.wrapping_add(symbol.st_value as usize);
        NonZeroUsize::new(if symbol.st_info & 0xf == STT_GNU_IFUNC {
            // SAFETY: such a symbol is a function that gives the real one, from the hardware capabilities.
            unsafe {
                core::mem::transmute::<usize, extern "C" fn(u64) -> usize>(address)(libc::getauxval(libc::AT_HWCAP))
            }
        } else {
            address
        })
    }

    /// The first that `pick` takes among the definitions of `name`. It is given where the table holds each, too.
    pub(crate) fn find_definition(
        &self,
        name: &str,
        pick: &mut dyn FnMut(usize, Elf64_Sym, Version) -> Option<Elf64_Sym>,
    ) -> Option<Elf64_Sym> {
        let check = |index| {
            // SAFETY: the index is from the object's own hash table, and both arrays have an entry for each symbol.
            let (symbol, is_hidden) = unsafe {
                (
                    self.named(index, name)?,
                    self.versions != 0 && entry::<u16>(self.versions, index) & VERSION_HIDDEN != 0,
                )
            };
            let version = if is_hidden { Version::Compatibility } else { Version::Default };
            (symbol.st_shndx != 0).then(|| pick(self.symbols + index * size_of::<Elf64_Sym>(), symbol, version))?
        };
        if self.gnu_hash != 0 {
            self.gnu_chain(name).find_map(check)
        } else if self.sysv_hash != 0 {
            self.sysv_chain(name).find_map(check)
        } else {
            None
        }
    }

    /// # Safety
    /// `index` must be that of one of the object's symbols.
    unsafe fn named(&self, index: usize, name: &str) -> Option<Elf64_Sym> {
        // SAFETY: as the caller says.
        let symbol = unsafe { entry::<Elf64_Sym>(self.symbols, index) };
        let rest = self.strings().get(symbol.st_name as usize..)?.strip_prefix(name.as_bytes())?;
        (rest.first() == Some(&0)).then_some(symbol)
    }

    /// The table of names, from that symbol's on.
    ///
    /// # Safety
    /// As for [`Self::named`].
    pub(crate) unsafe fn names_from(&self, index: usize) -> &[u8] {
        // SAFETY: as the caller says.
        self.strings().get(unsafe { entry::<Elf64_Sym>(self.symbols, index) }.st_name as usize..).unwrap_or_default()
    }

    /// The indices of the symbols in `name`'s bucket, in the older kind of table.
    fn sysv_chain(&self, name: &str) -> impl Iterator<Item = usize> {
        // SAFETY: the table is the counts of buckets and of symbols, the buckets, and a link for each symbol.
        let word = |index| unsafe { entry::<u32>(self.sysv_hash, index) } as usize;
        let hash = name.bytes().fold(0u32, |hash, byte| {
            let hash = (hash << 4).wrapping_add(byte.into());
            (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
        });
        let head = (hash as usize).checked_rem(word(0)).map(|bucket| word(2 + bucket));
        core::iter::successors(head, move |&index| Some(word(2 + word(0) + index))).take_while(|&index| index != 0)
    }

    /// The indices of the symbols in `name`'s bucket.
    fn gnu_chain(&self, name: &str) -> impl Iterator<Item = usize> {
        // SAFETY: the table is 4 words of header, a Bloom filter of 64-bit words, the buckets, and a word for each
        // symbol from `first` on, whose low bit ends a chain. Every index below follows that layout.
        let word = |index| unsafe { entry::<u32>(self.gnu_hash, index) } as usize;
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into())) as usize;
        let (bucket_count, first, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let link = move |index: usize| word(buckets + bucket_count + index - first);
        let head =
            hash.checked_rem(bucket_count).map(|bucket| word(buckets + bucket)).filter(|&index| index >= first.max(1));
        core::iter::successors(head, move |&index| (link(index) & 1 == 0).then_some(index + 1))
            .filter(move |&index| link(index) | 1 == hash | 1)
    }
}
