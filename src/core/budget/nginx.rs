//! Each nginx worker has one thread, or 33 with `aio threads`. Only its configuration tells which, and it asks for the
//! CPU count before it reads that. To assume the worst would cost a plain nginx workers, and so connections.

use crate::proc::launcher::NGINX;
use crate::proc::lines::Lines;
use crate::proc::{Files, Process};
use crate::text::{Text, file_name, is_among, matches_any, number, option_value, words};
use bytemuck::Zeroable;
use core::mem::MaybeUninit;

/// Without `-c`, that of a distribution's package, of a build from source, or of OpenResty.
const CONFIGURATIONS: &str =
    "/etc/nginx/nginx.conf /usr/local/nginx/conf/nginx.conf /usr/local/openresty/nginx/conf/nginx.conf";
/// The pool that `aio threads` gets, unless `thread_pool default` says otherwise.
const DEFAULT_POOL: u32 = 32;

type Path = Text<512>;

starting_values! {
    struct Search from EMPTY {
        /// Patterns of files to read, with a NUL after each.
        included: Text<8192> = Text::new(),
        /// A relative `include` starts at the main file's folder.
        folder: Path = Text::new(),
        in_pools: u32 = 0,
        uses_default_pool: bool = false,
        has_default_pool: bool = false,
    }
}

#[derive(Zeroable)]
struct Scratch {
    search: MaybeUninit<Search>,
    paths: MaybeUninit<[Path; 3]>,
    line: [u8; 4096],
}

/// The threads of each worker. `None` for another program, or where the configuration is not found.
#[inline(never)]
pub fn threads_of_worker(process: &Process<impl Files>, program: &[u8]) -> Option<u32> {
    is_among(NGINX, program).then_some(())?;
    process.files.with_scratch(|Scratch { search, paths, line }| {
        let search = search.write(Search::EMPTY);
        let [pattern, folder, path] = paths.write(const { [const { Text::new() }; 3] });
        find_configuration(process, pattern, path)?;
        search.folder.set(folder_of(path))?;
        search.include(path);
        let mut done = 0;
        while let Some(next @ [_, ..]) = search.included.get(done..)?.split(|&byte| byte == 0).next() {
            done += next.len() + 1;
            pattern.set(next)?;
            for_each_match(process.files, pattern, [folder, path], &mut |path| {
                _ = search.read(process.files, path, line)
            });
        }
        let default_pool = if search.uses_default_pool && !search.has_default_pool { DEFAULT_POOL } else { 0 };
        Some(search.in_pools.saturating_add(default_pool + 1))
    })?
}

/// A running nginx shows its arguments as one.
#[inline(never)]
fn find_configuration(process: &Process<impl Files>, prefix: &mut Path, path: &mut Path) -> Option<()> {
    let mut awaited = None;
    process.find_argument::<()>(|argument| {
        for word in words(argument) {
            let attached = || ["-c", "-p"].into_iter().find_map(|it| Some((it, option_value(word, it, "q")?)));
            match awaited.take().map(|option| (option, word)).or_else(attached) {
                Some((option, b"")) => awaited = Some(option),
                Some(("-c", value)) => path.set(value)?,
                Some((_, value)) => prefix.set(value)?,
                None => {}
            }
        }
        None
    });
    if path.starts_with(b"/") {
        return Some(());
    }
    let (is_named, exists) = (!path.is_empty(), |path: &Path| process.files.stat(path.as_c_str()).is_some());
    if !prefix.is_empty() && prefix.push_all(&[b"/", if is_named { path } else { b"conf/nginx.conf" }]).is_some() {
        path.set(prefix)?;
    }
    let is_found = (!prefix.is_empty() && exists(path))
        || (!is_named && words(CONFIGURATIONS.as_bytes()).any(|it| path.set(it).is_some() && exists(path)));
    is_found.then_some(())
}

/// With its last slash.
fn folder_of(path: &[u8]) -> &[u8] {
    path.strip_suffix(file_name(path)).unwrap_or_default()
}

/// Only the last part of `pattern` may have a `*`.
#[inline(never)]
fn for_each_match(files: &impl Files, pattern: &Path, [folder, path]: [&mut Path; 2], visit: &mut dyn FnMut(&Path)) {
    let wanted = file_name(pattern);
    if !wanted.contains(&b'*') {
        return visit(pattern);
    }
    folder.set(folder_of(pattern));
    files.for_each_name(folder.as_c_str(), &mut |name| {
        if !name.starts_with(b".")
            && matches_any([wanted].into_iter(), name)
            && path.set(folder).and(path.push(name)).is_some()
        {
            visit(path);
        }
    });
}

/// `quote` is the one that is open, from line to line. A quote or a comment can open only at the start of a word.
fn for_each_directive(line: &[u8], quote: &mut Option<u8>, visit: &mut dyn FnMut(&[u8])) {
    let (mut start, mut before) = (quote.is_none().then_some(0), b' ');
    for (at, &byte) in line.iter().enumerate() {
        let starts_word = b" \t;{}".contains(&before);
        match (*quote, byte) {
            _ if before == b'\\' => {}
            (Some(open), _) => *quote = Some(open).filter(|&open| open != byte),
            (None, b'#') if starts_word => return,
            (None, b'"' | b'\'') if starts_word => *quote = Some(byte),
            (None, b';' | b'{' | b'}') => {
                start.replace(at + 1).and_then(|start| line.get(start..at)).map_or((), &mut *visit)
            }
            _ => {}
        }
        before = if before == b'\\' { b'_' } else { byte };
    }
}

impl Search {
    /// To read a pipe would take nginx's configuration away from it.
    #[inline(never)]
    fn read(&mut self, files: &impl Files, path: &Path, buffer: &mut [u8]) -> Option<()> {
        files.stat(path.as_c_str()).filter(|file| file.mode & libc::S_IFMT == libc::S_IFREG)?;
        let mut quote = None;
        Lines::new(&mut files.open(path.as_c_str()).ok()?, buffer)
            .for_each(|line| for_each_directive(line, &mut quote, &mut |directive| self.note(directive)));
        Some(())
    }

    fn note(&mut self, directive: &[u8]) {
        let mut words = directive.split(|byte| b" \t\r\"'".contains(byte)).filter(|word| !word.is_empty());
        match (words.next(), words.next()) {
            (Some(b"include"), Some(pattern)) => self.include(pattern),
            (Some(b"aio"), Some(b"threads" | b"threads=default")) => self.uses_default_pool = true,
            (Some(b"thread_pool"), Some(name)) => {
                let threads = words.find_map(|word| number(word.strip_prefix(b"threads=")?));
                self.in_pools = self.in_pools.saturating_add(threads.unwrap_or(0));
                self.has_default_pool |= name == b"default";
            }
            _ => {}
        }
    }

    /// Each pattern is kept once, so a file that includes itself ends too.
    fn include(&mut self, pattern: &[u8]) {
        let folder = if pattern.starts_with(b"/") || self.included.is_empty() { &[][..] } else { &self.folder };
        let is_known = self.included.split(|&byte| byte == 0).any(|known| known.strip_prefix(folder) == Some(pattern));
        if !is_known {
            self.included.push_all(&[folder, pattern, b"\0"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;
    use proptest::prelude::*;

    fn threads(command: &str, files: &[(&str, &str)]) -> Option<u32> {
        let tree = Tree::default().with("/proc/self/cmdline", &command.replace(' ', "\0"));
        let tree =
            files.iter().fold(tree, |tree, (path, text)| tree.with(path, text).with_stat(path, (0, 0), libc::S_IFREG));
        threads_of_worker(&Process::this(&tree), b"nginx")
    }

    #[test]
    fn only_pools_that_are_configured_count() {
        for (text, expected) in [
            ("http { aio on; } # aio threads;", 1),
            ("http { server { aio threads; } aio 'threads'; }", 33),
            ("thread_pool default threads=4 max_queue=9;\naio threads;", 5),
            ("thread_pool disk max_queue=9 threads=100; aio threads=disk;", 101),
            ("thread_pool disk threads=2; aio threads;", 35),
            ("add_header X '; aio threads;' \"\\\"; aio threads;\n aio threads;\";", 1),
            ("add_header X \"a #b\" a#b; aio threads;", 33),
            ("include nginx.conf; include /etc/nginx/*;", 1),
        ] {
            assert_eq!(threads("nginx", &[("/etc/nginx/nginx.conf", text)]), Some(expected), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn what_is_quoted_or_a_comment_is_no_directive(text in "( |;|\\{|#|'|a|aio threads;){0,12}") {
            let file = format!("return \"{text}\n{text}\"; #{text}\nthread_pool a threads=2;");
            prop_assert_eq!(threads("nginx", &[("/etc/nginx/nginx.conf", &file)]), Some(3));
        }
    }

    #[test]
    fn the_configuration_is_found_as_nginx_finds_it() {
        let files = [
            ("/etc/nginx/nginx.conf", ""),
            ("/srv/conf/nginx.conf", "http { include sites/*.conf; }"),
            ("/srv/conf/sites/a.conf", "include files;"),
            ("/srv/conf/sites/b.conf.old", "thread_pool old threads=9;"),
            ("/srv/conf/files", "aio threads;"),
        ];
        for command in ["nginx -c /srv/conf/nginx.conf", "nginx -qp/srv", "nginx -c conf/nginx.conf -p /srv"] {
            assert_eq!(threads(command, &files), Some(33), "{command}");
        }
        assert_eq!(["nginx -p /tmp", "nginx -c other.conf"].map(|it| threads(it, &files)), [Some(1), None]);
    }
}
