"""Tables and a web page from an evaluation. Only the page needs plotting libraries."""
