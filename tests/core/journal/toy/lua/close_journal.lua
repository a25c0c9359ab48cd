-- What a Redis does when it finds itself behind the journal.
use("journal").close()
