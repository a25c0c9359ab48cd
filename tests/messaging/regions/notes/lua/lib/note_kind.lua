return {
  apply = function(text, from)
    if text == "refused" then return tx.refuse("invalid_request", "Nor that one.") end
    if text == "gated" and redis.call("EXISTS", tx.key("gate")) == 0 then
      return tx.refuse("storage_full", "The gate is shut.")
    end
    redis.call("RPUSH", tx.key("notes", from.region), text)
  end,
}
