from .levels import document_levels as document_levels
from .registry import Registry as Registry
from .registry import count_rules as count_rules
from .selection import Rule as Rule
