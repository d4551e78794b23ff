variable "resource_group_name" {
  type = string
}

variable "location" {
  type = string
}

variable "vm_name" {
  type    = string
  default = "afterboot"
}

variable "subnet_id" {
  type = string
}

variable "ssh_public_key" {
  type = string
}

variable "publisher" {
  description = "The name under which Afterboot was published."
  type        = string
}

variable "extension_type" {
  type    = string
  default = "Afterboot"
}

variable "extension_version" {
  description = "Major and minor version."
  type        = string
  default     = "0.2"
}

variable "storage_account_name" {
  description = "A storage account in the resource group, whose container holds install.sh."
  type        = string
}

variable "container_name" {
  type    = string
  default = "hooks"
}

variable "enrol_token" {
  description = "Give it as TF_VAR_enrol_token. Terraform keeps it in its state."
  type        = string
  sensitive   = true
}
