-- A recovery cannot wait for a journal that NATS may have lost. A new one is started once it has ended.
local journal = use("journal")
if journal.state.phase ~= "none" and journal.state.phase ~= "off" then journal.restart(0) end
