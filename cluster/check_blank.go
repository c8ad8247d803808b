package cluster

import "example.com/bootsmith/internal/base/strictyaml"

// refuseBlank reports a key that is written with no value. YAML reads a key as null once its entries are commented
// out, and null gets the default. So this is for the keys whose default does or allows more than any value would.
func (c *checker) refuseBlank(here strictyaml.Path, effect, fix string) {
	if c.document.Has(here) {
		c.fail(here, here.String()+" has no value, so "+effect, fix)
	}
}

func (c *checker) checkBlankKeys() {
	if c.Secrets.Recipients == nil {
		c.refuseBlank(at("secrets", "recipients"), "the state and backups would not be encrypted",
			"List a public key, or remove the key recipients to do without encryption.")
	}
	if c.OIDC != nil && c.OIDC.RequiredClaims == nil {
		c.refuseBlank(at("oidc", "requiredClaims"), "every user of the provider could log in",
			"Give a claim, or remove the key to require none.")
	}
	if c.Backup.To == "" {
		c.refuseBlank(at("backup", "to"), "nothing would be uploaded", "Give s3://BUCKET/FOLDER, or remove the key.")
	}
	if c.Hardening == "" {
		c.refuseBlank(at("hardening"), "the cluster would not be hardened", "Write cis, or remove the key.")
	}
	if c.UserData.Pointer != "" && c.UserData.PointerFor == "" {
		c.refuseBlank(at("userData", "pointerFor"), "every node would get a pointer", "Write all or control-planes.")
	}
}
