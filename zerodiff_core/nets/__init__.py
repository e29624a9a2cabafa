"""The building blocks that every generator and critic shares."""
