-- A page of {topic, count}, for those of the topics that have work although no wake has said so.
return function(topics, cursor)
  return use("pages").of_list(topics, cursor, function(topic, add)
    tx.hook("missed_wake", topic, function(count) add({ topic, count }) end)
  end)
end
