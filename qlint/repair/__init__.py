"""`--fix`: carries out the edits that rules propose, and proves the result."""
