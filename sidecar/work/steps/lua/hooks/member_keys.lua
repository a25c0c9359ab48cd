local owner, id, add = ...
if owner ~= "work" then return end

add("hash", tx.key("work", id))
add("hash", tx.key("work_values", id))
