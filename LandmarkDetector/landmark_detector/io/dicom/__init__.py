"""DICOM folders as scans. No name, date or free text from a header is ever shown or stored."""
