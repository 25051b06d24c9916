-- An Lmod modulefile for tamer. It finds the library from its own place in the package: in a copy, set `prefix`.
local prefix = myFileName():gsub("/share/tamer/modules/lmod/[^/]*$", "")
local library = pathJoin(prefix, "lib/tamer/libtamer.so")

whatis("Fits thread pools to the limits of the job")
help([[
Loads libtamer.so into the programs that you start, and into Apptainer and Singularity containers.
`tamer doctor` shows the limits. TAMER_MODE=observe only logs, and TAMER_MODE=off turns it off.
]])

-- A container can't start if a library that it is to be given is missing.
if mode() == "load" and not isFile(library) then
    LmodMessage("tamer is not loaded: " .. library .. " is missing")
    return
end

-- Apptainer reads Singularity's variable too, but only if its own is unset, and warns if they differ. So where the user
-- has set just one of them, the other stays unset.
local function prepend_for_containers(ending, item, separator)
    local apptainer, singularity = os.getenv("APPTAINER" .. ending), os.getenv("SINGULARITY" .. ending)
    if apptainer or not singularity then prepend_path("APPTAINER" .. ending, item, separator) end
    if singularity or not apptainer then prepend_path("SINGULARITY" .. ending, item, separator) end
end

prepend_path("PATH", pathJoin(prefix, "bin"))
prepend_path("LD_PRELOAD", library)
prepend_for_containers("_CONTAINLIBS", library, ",")
prepend_for_containers("ENV_LD_PRELOAD", "/.singularity.d/libs/libtamer.so", ":")
