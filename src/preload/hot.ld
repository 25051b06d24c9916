/* The code that every process runs as it starts goes next to the constants, and after it the code that starts another.
 * The kernel maps a file 64 KiB at a time, so code that is spread over the library costs a page fault for each such
 * stretch. The first part ends just within the library's first 64 KiB, so add to it only what every start runs.
 * The patterns match mangled names. One that matches nothing costs speed, and nothing else. */
SECTIONS {
    .text.hot : {
        *(.text.startup* .text.mem* .text.bcmp .text.*5tamer5bytes* .text.*__gmon_start__* .text.*tamer_version)
        *(.text.*8lifetime9construct* .text.*8destruct* .text.*7process5begin* .text.*4life9note_mask* .text.*14report_repeats*)
        *(.text.*launcher6Launch4read* .text.*12preload_list3has* .text.*11of_compiler* .text.*State5names*)
        *(.text.*4text*matches* .text.*4text*4push* .text.*4text*7tail_of* .text.*Cpus11count_below* .text.*SharedCpus5store*)
        *(.text.*Environment*6number* .text.*tamer_sys*environment*Variables* .text.*3elf7Symbols* .text.*LinkMap9file_name*)
        *(.text.*Next7resolve* .text.*13next_function* .text.*12library_path* .text.*Linux*8affinity*)
        *(.text.*memchr* .text.*iter..Split* .text.*OnceNonZeroUsize* .text.*12may_be_known*)

        *(.text.execv* .text.vfork .text.fork .text.wait* .text.*5hooks4wait* .text.*5hooks5vfork6before* .text.*5vfork5after*)
        *(.text.*5vfork5leave* .text.*5hooks4exec4exec* .text.*5hooks4exec6execve* .text.*13prepare_lists* .text.*5hooks4fork4fork*)
        *(.text.*5start7prepare* .text.*5start4find* .text.*5start6key_of* .text.*15is_library_gone* .text.*6memory8readable*)
        *(.text.*Executable7inspect* .text.*10executable7read_go* .text.*tamer_sys..files..File* .text.*Linux*limits..files..Files*)
        *(.text.*before_child* .text.*before_fork* .text.*Logger*7repeats* .text.*Logger*6tables* .text.*OnceRef*)
        *(.text.*6runner5admit* .text.*9take_role* .text.*10runner_row* .text.*6killed7started* .text.*16kills_on_machine*)
        *(.text.*Lines10next_piece* .text.*5clock4read* .text.*Process*4path* .text.*4text6number* .text.*4text*3set*)
        *(.text.*from_bytes_until_nul* .text.*9from_utf8* .text.*u32*itoa* .text.*FnOnce9call_once*)
    }
} INSERT AFTER .rodata;
