"""The search engine without labels: neighbours, spanning trees and clustering."""
