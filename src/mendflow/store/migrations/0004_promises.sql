-- What closed an incident: redriven, recovered, rolled_back, cancelled or dismissed. Earlier formats did not record it.
ALTER TABLE incidents ADD COLUMN resolution TEXT;

-- The fingerprint of the key that the store's data is encrypted with.
CREATE TABLE key_fingerprints (fingerprint BLOB PRIMARY KEY);
