-- Redis runs Lua 5.1 without its libraries for files and modules.
std = "lua51"
not_globals = { "debug", "dofile", "io", "loadfile", "module", "os", "package", "print", "require" }
read_globals = { "bit", "cjson", "cmsgpack", "redis", "struct", "tx", "use" }
max_line_length = 120

-- Only scripts get `args`, and modules and hooks do not.
files["**/lua/*.lua"] = { globals = { "args" } }

-- The files that were there before this check. The list only shrinks, and follows a file that moves.
exclude_files = {}
for path in io.lines(".ci/lua-exempt.txt") do
  exclude_files[#exclude_files + 1] = path
end
