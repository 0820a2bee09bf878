CREATE TABLE documents (id INTEGER PRIMARY KEY, source TEXT NOT NULL UNIQUE, stamp INTEGER NOT NULL, chunks INTEGER NOT NULL, error TEXT);
CREATE INDEX skipped_documents ON documents (source) WHERE error IS NOT NULL;

CREATE TABLE chunks (id INTEGER PRIMARY KEY, document INTEGER NOT NULL, number INTEGER NOT NULL, digest TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX chunks_by_document ON chunks (document);
CREATE INDEX chunks_by_digest ON chunks (digest);

-- Its row ids are those of `chunks`.
CREATE VIRTUAL TABLE words USING fts5 (name, text, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2');

-- By content, so that the unchanged chunks of a changed file are not paid for again. Little-endian f32, of length 1.
CREATE TABLE vectors (digest TEXT PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE embedder (identity TEXT NOT NULL);
INSERT INTO embedder VALUES ('');
