/* The code that every process runs, as it starts and as it starts another, goes next to the constants. The kernel maps
 * a file 64 KiB at a time, so code that is spread over the library costs a page fault for each such stretch.
 * The patterns match mangled names. One that matches nothing costs speed, and nothing else. */
SECTIONS {
    .text.hot : {
        *(.text.*5hooks8lifetime* .text.*__gmon_start__* .text.*7process5begin* .text.*tamer_version .text.*5tamer5bytes*)
        *(.text.*4life9note_mask* .text.*launcher6Launch4read* .text.*12preload_list3has* .text.*14report_repeats*)
        *(.text.*tamer_core4text* .text.*Cpus11count_below* .text.*SharedCpus5store* .text.*Environment*6number*)
        *(.text.*tamer_sys*environment* .text.*tamer_sys3elf* .text.*tamer_sys6loader* .text.*tamer_sys6kernel*)
        *(.text.*12may_be_known* .text.*memchr* .text.*iter..Split* .text.*once_cell*)
        *(.text.*5hooks4exec4exec* .text.*5hooks4exec6execve* .text.*13prepare_lists* .text.*5hooks5vfork*)
        *(.text.*5hooks4fork4fork* .text.*5start7prepare* .text.*5start4find* .text.*5start6key_of* .text.*15is_library_gone*)
        *(.text.*Executable7inspect* .text.*tamer_sys..files* .text.*6memory8readable* .text.*before_child*)
        *(.text.*6runner5admit* .text.*9take_role* .text.*6killed7started* .text.*16kills_on_machine* .text.*11of_compiler*)
        *(.text.*Lines10next_piece* .text.*5clock4read* .text.*State5names* .text.*Logger*7repeats* .text.*Logger*6tables* .text.*10runner_row*)
        *(.text.*before_fork* .text.*before_exec* .text.*from_bytes_until_nul* .text.execv .text.*10executable7read_go*)
        *(.text.startup* .text.mem* .text.bcmp .text.execve .text.vfork .text.fork .text.wait* .text.*5hooks4wait*)
    }
} INSERT AFTER .rodata;
