-- Result: what changes whenever a schema is registered
return use("definitions").version("schema")
