package cluster

import "example.com/bootsmith/internal/spec/profile"

// checkMetadataBlock refuses a cluster.yaml that asks for a block which no node would get.
func (c *checker) checkMetadataBlock() {
	platform, known := profile.Platforms()[c.Platform]
	here := at("cloud", "podMetadataAccess")
	if !known || len(platform.MetadataAddresses) > 0 || c.Cloud.PodMetadataAccess || !c.document.Has(here) {
		return
	}
	c.refuseIfNew("cloud:podMetadataAccess", here,
		"bootsmith knows no metadata service on the platform "+c.Platform+", so it would keep pods from nothing",
		"Set platform to your cloud. Or remove the key, and block any such service with a network policy.")
}
