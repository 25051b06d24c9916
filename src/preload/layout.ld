/* The library's layout, which decides most of its cost at each process start.
 *
 * Each segment is an mmap call, so there are two: one for all that is constant, and one for all that is written. The
 * loader makes the first part of that read-only once it has relocated it, as usual. */
PHDRS {
    headers PT_PHDR PHDRS;
    code PT_LOAD FILEHDR PHDRS FLAGS(5);
    data PT_LOAD FLAGS(6);
    tls PT_TLS;
    dynamic PT_DYNAMIC;
    relro PT_GNU_RELRO FLAGS(4);
    unwind PT_GNU_EH_FRAME;
    stack PT_GNU_STACK FLAGS(6);
    note PT_NOTE;
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .note.gnu.build-id : { *(.note.gnu.build-id) } :code :note
    .dynsym : { *(.dynsym) } :code
    .gnu.version : { *(.gnu.version) }
    .gnu.version_r : { *(.gnu.version_r) }
    .gnu.hash : { *(.gnu.hash) }
    .hash : { *(.hash) }
    .dynstr : { *(.dynstr) }
    .rela.dyn : { *(.rela.dyn) }
    .rela.plt : { *(.rela.plt) }
    .rodata : { *(.rodata .rodata.*) }

    /* The kernel maps a file 64 KiB at a time, so code that is spread over the library costs a page fault for each such
     * stretch. So first comes what every process runs as it starts, which just fits into the file's first 64 KiB. Then
     * comes what opens a file or starts a program, and then what a build runs. The patterns match mangled names. One
     * that matches nothing costs speed, and nothing else. */
    .text.hot : {
        *(.text.startup* .text.mem* .text.bcmp .text.*5tamer5bytes* .text.*__gmon_start__* .text.*tamer_version)
        *(.text.*8lifetime9construct* .text.*8destruct* .text.*7process5begin* .text.*4life9note_mask* .text.*14report_repeats*)
        *(.text.*launcher6Launch4read* .text.*8BatchJob2of* .text.*12preload_list3has* .text.*11of_compiler* .text.*State5names*)
        *(.text.*4text*matches* .text.*4text*4push* .text.*4text*7tail_of* .text.*Cpus11count_below* .text.*SharedCpus5store*)
        *(.text.*dyn*Environment* .text.*tamer_sys*environment*Variables* .text.*3elf7Symbols* .text.*LinkMap9file_name*)
        *(.text.*5entry7missing* .text.*LinkMap4find* .text.*callers11is_selected* .text.*Level4name*)
        *(.text.*Next7resolve* .text.*13next_function* .text.*12library_path* .text.*Linux*8affinity*)
        *(.text.*memchr* .text.*iter..Split* .text.*OnceNonZeroUsize*)
        *(.text.*4life5begin* .text.*16for_each_setting* .text.*tamer_core8settings*)

        *(.text.*open .text.*open64 .text.lseek* .text.fseek* .text.readdir* .text.?etrlimit* .text.sysconf .text.posix_spawn*)
        *(.text.*5hooks5files* .text.*hooks..files..Handle* .text.*11descriptors6limits* .text.*7syscall9?etrlimit*)
        *(.text.*6memory8readable*)
        *(.text.execv* .text.vfork .text.fork .text.wait* .text.*5hooks6builds* .text.*5hooks5vfork6before* .text.*5vfork5after*)
        *(.text.*5vfork5leave* .text.*5hooks4exec4exec* .text.*5hooks4exec6execve* .text.*13prepare_lists* .text.*5hooks5tasks4fork*)
        *(.text.*4exec7prepare* .text.*4exec4find* .text.*10executable6header* .text.*15is_library_gone*)
        *(.text.*Executable7inspect* .text.*10executable5entry* .text.*tamer_sys..files..File* .text.*Linux*proc..files..Files*)
        *(.text.*before_child* .text.*before_fork* .text.*6builds7started* .text.*State6tables* .text.*OnceRef*)
        *(.text.*File5as_fd* .text.*Lists* .text.*Children9note_name*)
        *(.text.*6runner5admit* .text.*9take_role* .text.*10runner_row* .text.*6killed7started* .text.*16kills_on_machine*)
        *(.text.*Lines10next_piece* .text.*10read_clock* .text.*Process*4path* .text.*4text6number* .text.*4text*3set*)
        *(.text.*from_bytes_until_nul* .text.*9from_utf8* .text.*u32*itoa* .text.*FnOnce9call_once*)
        *(.text.*13section_names* .text.*4exec6launch* .text.*5hooks4exec?exec* .text.*10executable6search* .text.*8push_all*)

        *(.text.*5hooks4exec*spawn* .text.*5retry6create* .text.*6builds5known* .text.*Linux*post* .text.*15for_each_number*)
        *(.text.*6builds4hold* .text.*6builds5queue* .text.*6builds7outlook* .text.*6builds5table* .text.*builds?*machine*)
        *(.text.*8StatLine* .text.*Limit*7or_note* .text.*14for_each_level* .text.*10read_group* .text.*4proc6memory*total*)
        *(.text.*Gate*4hold* .text.*10waiting_of* .text.*TaskLimit*of_* .text.*6rlimit* .text.*4host5tasks* .text.*12cgroup_limit*)
        *(.text.*6killed7spawned* .text.*Lines4find* .text.*Group3new* .text.*13number_or_max* .text.*4host6memory*)
        *(.text.*6builds3key* .text.*10with_group* .text.*Memory9of_cgroup* .text.*4proc6memory*figures* .text.*Level*4read*)
        *(.text.*13find_argument* .text.*Process*4life* .text.*Process*4open* .text.*8own_life*)
        *(.text.*tamer_sys6builds* .text.*7machine5pages* .text.*7machine7sysconf* .text.*4view6memory6memory*)
        *(.text.*20is_sized_by_the_host* .text.*Iterator3nth* .text.*spec_advance_by* .text.*PartialEq*u3b*2eq* .text.*Map*8try_fold*)
    }
    .plt : { *(.plt) }
    .text : { *(.text .text.*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :unwind
    .eh_frame : { KEEP(*(.eh_frame)) } :code

    . = ALIGN(CONSTANT(MAXPAGESIZE));
    .tbss : { *(.tbss .tbss.*) } :data :relro :tls
    .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) } :data :relro
    .init_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array)) }
    .fini_array : { KEEP(*(.fini_array)) }
    .dynamic : { *(.dynamic) } :data :relro :dynamic
    .got.plt : { *(.got.plt) } :data :relro
    /* The loader protects only whole pages. */
    .got : { *(.got) . = ALIGN(CONSTANT(COMMONPAGESIZE)); }
    .data : { *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) }
}
