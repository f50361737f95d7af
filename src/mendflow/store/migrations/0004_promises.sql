-- What closed an incident: redriven, recovered, rolled_back, cancelled or dismissed. Earlier formats did not record it.
ALTER TABLE incidents ADD COLUMN resolution TEXT;
