"""The SQL, one file for each subject. Both kinds of database run the same queries."""
