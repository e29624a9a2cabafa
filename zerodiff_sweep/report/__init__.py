"""Tables, figures and the page, all made from the record."""
