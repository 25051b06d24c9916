//! What kind of program a file is. One that can't be read, or is not what it claims to be, is `None`.

use crate::proc::lines::Source;
use crate::proc::{Files, Stat};
use crate::text::{Text, contains, file_name, is_among, number, words};
use elf::endian::{AnyEndian, LittleEndian};
use elf::file::{Class, FileHeader, parse_ident};
use elf::parse::ParseAt;
use elf::section::SectionHeader;
use elf::segment::ProgramHeader;

/// A longer path is left alone.
pub type ProgramPath = Text<512>;

/// The kernel follows this many `#!` lines.
const MOST_INTERPRETERS: usize = 5;
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
/// Go's runtime alone is larger, so the usual small command takes one read.
const SMALLEST_GO: u64 = 400 << 10;
const MOST_SECTIONS: u16 = 128;
/// They have no interpreter either, but they preload. So do Valgrind's tools, for the program that they run.
pub const LOADERS: &str = "ld-linux* ld-musl* ld-2.* ld.so libc.so";
const VALGRIND_TOOLS: &str = "memcheck-*-linux *grind-*-linux massif-*-linux drd-*-linux dhat-*-linux none-*-linux";
/// Of a static program's constants, this many bytes are searched at most.
const MOST_SEARCHED: u64 = 32 << 20;
const OWN_MACHINE: u16 = if cfg!(target_arch = "x86_64") { libc::EM_X86_64 } else { libc::EM_AARCH64 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Dynamic,
    Static,
    /// For another architecture, or 32-bit.
    Foreign,
}

/// Go makes its own system calls, even when it is linked dynamically.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Go {
    /// From 1.25 it follows its own cgroup's quota, unless its `go.mod` names an older release.
    pub follows_quota: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Executable {
    pub linkage: Linkage,
    pub go: Option<Go>,
    pub is_script: bool,
    pub file: Stat,
}

/// Sets `path` to the file that `execvp` would run for `name`.
#[inline(never)]
pub fn search(files: &impl Files, name: &[u8], folders: Option<&[u8]>, path: &mut ProgramPath) -> Option<()> {
    if name.contains(&b'/') {
        return path.set(name);
    }
    for folder in folders.unwrap_or(DEFAULT_PATH).split(|&byte| byte == b':') {
        path.set(if folder.is_empty() { b"." } else { folder })?;
        path.push_all(&[b"/", name])?;
        if files.stat(path.as_c_str()).is_some_and(|file| is_program(&file)) {
            return Some(());
        }
    }
    None
}

fn is_program(file: &Stat) -> bool {
    file.mode & libc::S_IFMT == libc::S_IFREG && file.mode & 0o111 != 0
}

impl Executable {
    /// Of a script, its interpreter, to which it sets `path`.
    #[inline(never)]
    pub fn inspect(files: &impl Files, path: &mut ProgramPath) -> Option<Self> {
        let mut buffer = [0; 1024];
        for depth in 0..MOST_INTERPRETERS {
            // Opening a device or a FIFO could have effects.
            let stat = files.stat(path.as_c_str()).filter(is_program)?;
            let file = files.open_keeping_locks(path.as_c_str(), stat.id).ok()?;
            let head = file.read_at(0, &mut buffer);
            if let Some(script) = head.strip_prefix(b"#!") {
                path.set(words(script.split(|byte| b"\n\0".contains(byte)).next()?).next()?)?;
                continue;
            }
            let (linkage, go) = read_elf(&file, stat.size, head.len(), &mut buffer)?;
            let preloads = || [LOADERS, VALGRIND_TOOLS].iter().any(|it| is_among(it, file_name(path)));
            let linkage = if linkage == Linkage::Static && preloads() { Linkage::Dynamic } else { linkage };
            return Some(Self { linkage, go, is_script: depth > 0, file: stat });
        }
        None
    }

    /// Visits the constants of the static program at `path`, in pieces that overlap by more than any name is long.
    #[inline(never)]
    pub fn scan_constants(&self, files: &impl Files, path: &ProgramPath, visit: &mut dyn FnMut(&[u8])) -> Option<()> {
        const OVERLAP: usize = 64;
        let file =
            files.open_keeping_locks(path.as_c_str(), self.file.id).ok().filter(|_| self.linkage == Linkage::Static)?;
        files.with_scratch(|buffer: &mut [[u8; 4096]; 16]| {
            let buffer = buffer.as_flattened_mut();
            // A packer may have removed the sections.
            let header = header(file.read_at(0, buffer.get_mut(..64)?))?;
            let constants =
                section_names(&file, &header, buffer).and_then(|it| section(&file, &header, it, b".rodata\0"));
            let (start, size) = constants.map_or((0, self.file.size), |it| (it.sh_offset, it.sh_size));
            for offset in (0..size.min(MOST_SEARCHED)).step_by(buffer.len() - OVERLAP) {
                visit(file.read_at(start.saturating_add(offset), buffer));
            }
            Some(())
        })?
    }

    pub fn has_set_id_bit(&self) -> bool {
        self.file.mode & (libc::S_ISUID | libc::S_ISGID) != 0
    }
}

type Header = FileHeader<AnyEndian>;

fn header(head: &[u8]) -> Option<Header> {
    let (identity, rest) = head.split_at_checked(elf::abi::EI_NIDENT)?;
    Header::parse_tail(parse_ident(identity).ok()?, rest).ok()
}

/// Entry `index` of a table at `table`, from `head` if it lies there.
fn entry<T: ParseAt>(file: &dyn Source, head: &[u8], table: u64, index: u16) -> Option<T> {
    let (size, mut buffer) = (T::size_for(Class::ELF64), [0; 64]);
    let at = table.checked_add(u64::from(index) * size as u64)?;
    let known = head.get(at as usize..).and_then(|rest| rest.get(..size));
    T::parse_at(LittleEndian, Class::ELF64, &mut 0, known.unwrap_or_else(|| file.read_at(at, &mut buffer))).ok()
}

/// `buffer` starts with the file's first `known` bytes.
fn read_elf(file: &dyn Source, size: u64, known: usize, buffer: &mut [u8]) -> Option<(Linkage, Option<Go>)> {
    let head = buffer.get(..known)?;
    let header = header(head).filter(|it| [libc::ET_EXEC, libc::ET_DYN].contains(&it.e_type))?;
    if (header.class, header.endianness, header.e_machine) != (Class::ELF64, AnyEndian::Little, OWN_MACHINE) {
        return Some((Linkage::Foreign, None));
    }
    let is_sound = usize::from(header.e_phentsize) == ProgramHeader::size_for(Class::ELF64);
    (is_sound && (1..=256).contains(&header.e_phnum)).then_some(())?;
    let mut kinds = (0..header.e_phnum).map(|it| Some(entry::<ProgramHeader>(file, head, header.e_phoff, it)?.p_type));
    let linkage = match kinds.find(|kind| kind.is_none_or(|kind| kind == libc::PT_INTERP)) {
        Some(kind) => kind.and(Some(Linkage::Dynamic))?,
        None => Linkage::Static,
    };
    Some((linkage, if size < SMALLEST_GO { None } else { read_go(file, &header, buffer) }))
}

fn section_names<'a>(file: &dyn Source, header: &Header, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    (header.e_shstrndx < header.e_shnum).then_some(())?;
    let table: SectionHeader = entry(file, b"", header.e_shoff, header.e_shstrndx)?;
    let len = buffer.len().min(table.sh_size as usize);
    Some(file.read_at(table.sh_offset, buffer.get_mut(..len)?))
}

fn section(file: &dyn Source, header: &Header, names: &[u8], name: &[u8]) -> Option<SectionHeader> {
    let mut all = (0..header.e_shnum.min(MOST_SECTIONS)).map_while(|index| entry(file, b"", header.e_shoff, index));
    all.find(|it: &SectionHeader| names.get(it.sh_name as usize..).is_some_and(|rest| rest.starts_with(name)))
}

/// Go's linker leaves sections of its own, which `strip` keeps.
fn read_go(file: &dyn Source, header: &Header, buffer: &mut [u8]) -> Option<Go> {
    let names = section_names(file, header, buffer)?;
    let is_gos = |name| is_among(".go.buildinfo .note.go.buildid .gopclntab", name);
    names.split(|&byte| byte == 0).any(is_gos).then_some(())?;
    let build_info = section(file, header, names, b".go.buildinfo\0");
    Some(Go { follows_quota: build_info.and_then(|info| follows_quota(file, &info, buffer)).unwrap_or(false) })
}

/// The section is 32 bytes of header, a length and `go1.MINOR...`, then a list of modules and of build settings.
fn follows_quota(file: &dyn Source, info: &SectionHeader, buffer: &mut [u8]) -> Option<bool> {
    const TURNED_OFF: &str = "containermaxprocs=0";
    const LONGEST_LIST: u64 = 1 << 20;
    let minor = file.read_at(info.sh_offset, buffer).get(33..)?.strip_prefix(b"go1.")?;
    let is_new = number::<u32>(minor.split(|byte| !byte.is_ascii_digit()).next()?)? >= 25;
    let mut offsets = (0..info.sh_size.min(LONGEST_LIST)).step_by(buffer.len().saturating_sub(TURNED_OFF.len()).max(1));
    Some(
        is_new
            && !offsets.any(|offset| contains(file.read_at(info.sh_offset.saturating_add(offset), buffer), TURNED_OFF)),
    )
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::fixture::{Tree, seeded};
    use proptest::prelude::*;

    /// The least that `read_elf` takes for a program; `go` is the text of its build info.
    pub(crate) fn elf(linkage: Linkage, go: Option<&str>) -> Vec<u8> {
        let mut bytes = vec![0; 248];
        let mut put = |at: usize, part: &[u8]| bytes[at..][..part.len()].copy_from_slice(part);
        put(0, b"\x7fELF\x02\x01\x01");
        let machine = if linkage == Linkage::Foreign { libc::EM_386 } else { OWN_MACHINE };
        let segment = if linkage == Linkage::Dynamic { libc::PT_INTERP } else { libc::PT_LOAD } as u16;
        // The header, one segment at 64, and two sections from 120.
        let header =
            [(16, libc::ET_DYN), (18, machine), (32, 64), (40, 120), (54, 56), (56, 1), (60, 2), (64, segment)];
        let sections = [(120, 1), (144, 248), (152, 16), (184, 2), (208, 264), (216, 3000)];
        header.iter().chain(&sections).for_each(|(at, value)| put(*at, &value.to_le_bytes()));
        if let Some(info) = go {
            bytes.extend([&b"\0\0.go.buildinfo\0"[..], &[0; 33], info.as_bytes()].concat());
            bytes.resize(SMALLEST_GO as usize, 0);
        }
        bytes
    }

    fn inspect(tree: &Tree, path: &str) -> Option<(Linkage, Option<bool>)> {
        let found = Executable::inspect(tree, &mut Text::of(path))?;
        Some((found.linkage, found.go.map(|go| go.follows_quota)))
    }

    #[test]
    fn each_kind_of_program_is_told_apart() {
        let old_module = format!("go1.26.1{}DefaultGODEBUG=containermaxprocs=0", " ".repeat(960));
        for (linkage, go, follows) in [
            (Linkage::Dynamic, None, None),
            (Linkage::Static, None, None),
            (Linkage::Foreign, None, None),
            (Linkage::Dynamic, Some("go1.19.8"), Some(false)),
            (Linkage::Static, Some("go1.25rc1"), Some(true)),
            (Linkage::Static, Some(&old_module), Some(false)),
        ] {
            let tree = Tree::default().with_program("/p", elf(linkage, go));
            assert_eq!(inspect(&tree, "/p"), Some((linkage, follows)));
        }
    }

    #[test]
    fn a_script_is_its_interpreter() {
        let tree = Tree::default()
            .with_program("/busybox", elf(Linkage::Static, None))
            .with_program("/inner", "#! /busybox sh\n".into())
            .with_program("/outer", "#!/inner".into())
            .with_program("/loop", "#!/loop".into())
            .with_program("/bare", "#!\n/busybox".into());
        assert_eq!(inspect(&tree, "/outer"), Some((Linkage::Static, None)));
        assert_eq!(["/loop", "/bare", "/gone"].map(|path| inspect(&tree, path)), [None; 3]);
    }

    #[test]
    fn the_search_passes_over_what_cannot_be_run() {
        let tree = Tree::default().with("/a/p", "text").with_program("/b/p", vec![]).with_program("./q", vec![]);
        for (name, found) in [("p", Some("/b/p")), ("q", Some("./q")), ("x/y", Some("x/y")), ("r", None)] {
            let mut path = Text::new();
            let result = search(&tree, name.as_bytes(), Some(b"/a::/b"), &mut path).map(|()| path.to_string());
            assert_eq!(result.as_deref(), found);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_file_is_never_taken_for_a_dynamic_one(changes in prop::collection::vec((0..300usize, 4..=255u8), 1..8)) {
            let mut bytes = elf(Linkage::Static, Some("go1.25"));
            changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            let found = inspect(&Tree::default().with_program("/p", bytes), "/p");
            prop_assert_ne!(found.map(|it| it.0), Some(Linkage::Dynamic));
        }
    }
}
